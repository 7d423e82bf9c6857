// The page's main script. It connects the buttons to the editor, to Python and to the saved work.
import { gunzipSync } from "fflate";
import { Editor } from "editor";
import { setUpDivider, setUpTabs } from "panes";
import { ReportPanel } from "report";
import { embeddedFiles, Runner } from "runner";
import { download, Draft, looksLikeThisAssignment, readWork, sameFiles, saveWork } from "work";

const STATES = {
  starting: "Python is starting",
  ready: "Python is ready",
  running: "Running…",
  failed: "Python could not start",
};
const byId = (id) => document.getElementById(id);
const settings = JSON.parse(byId("settings").textContent);

const draft = new Draft(settings, (work) => (editor.files = work));
const editor = new Editor(byId("editor"), draft.work, settings.notebook, onChange);
const report = new ReportPanel(byId("report"), goTo);
const outcome = new ReportPanel(byId("outcome"), goTo);
const runner = new Runner((state, why) => {
  document.body.dataset.python = state;
  byId("state").textContent = STATES[state];
  if (why) report.showText(why);
});
// The files as they were when the checks last ran, and when the picture was last drawn.
let checked = null;
let drawn = null;
let wantsAnotherCheck = false;
let isNoticeAboutThisCode = false;

function onChange() {
  draft.work = editor.files;
  if (isNoticeAboutThisCode) notify();
  showStatus();
  report.renumber();
  outcome.renumber();
  byId("playground").dispatchEvent(new Event("codechange"));
}

function showStatus() {
  const { saved, isKept, isUntouched } = draft;
  let words = isKept ? "Kept in this browser" : "";
  if (saved) words = saved.isCurrent ? `Saved as ${saved.filename}` : "Save again before you hand in";
  byId("saved").textContent = words;
  byId("saved").className = saved && !saved.isCurrent ? "warning" : "";
  byId("not-kept").hidden = isKept;
  byId("outdated").hidden = checked === null || sameFiles(checked, editor.files);
  onbeforeunload = isKept || isUntouched ? null : (event) => event.preventDefault();
}

function button(words, action) {
  return Object.assign(document.createElement("button"), { textContent: words, onclick: action });
}

// Shows a banner with this content. With no content, takes the banner down.
function notify(...content) {
  const words = document.createElement("span");
  words.append(...content);
  byId("notice").replaceChildren(...(content.length ? [words, button("Close", () => notify())] : []));
  isNoticeAboutThisCode = false;
}

// Shows a banner that is taken down when the code next changes.
function notifyUntilChange(...content) {
  notify(...content);
  isNoticeAboutThisCode = true;
}

// A narrow screen shows only one of "lesson", "code" and "results".
function showView(name) {
  document.body.dataset.view = name;
  for (const view of byId("views").children) view.setAttribute("aria-pressed", view.value === name);
}

function showFile(name) {
  [...byId("files").children].find((tab) => tab.value === name).click();
}

function goTo(place) {
  showView("code");
  showFile(place.name);
  editor.goTo(place);
}

function markLines(places) {
  if (places.length) showFile(places[0].name);
  editor.mark(places);
}

// Running the checks, and the file

async function check() {
  const panel = byId("report");
  showView("results");
  byId("report-tab").click();
  stopFile();
  // The last run may still be searching for a faulty line. If so, this run starts when it ends.
  wantsAnotherCheck = panel.ariaBusy === "true";
  if (wantsAnotherCheck) return;
  panel.ariaBusy = "true";
  panel.classList.add("stale");
  const files = editor.files;
  checked = files;
  const locate = editor.snapshot("check");
  showStatus();
  const show = (news) => {
    // If Open or Start again has replaced the work meanwhile, the report is not about it.
    if (!news.report || checked !== files) return;
    panel.classList.remove("stale");
    markLines(report.show(news.report, locate));
    panel.scrollTop = 0;
    const current = panel.querySelector(".strip .current");
    current?.parentElement.scrollTo(0, current.offsetTop - current.offsetHeight);
  };
  await runner.ask({ task: "check", files }, show).catch((error) => report.showText(error.message));
  panel.classList.remove("stale");
  panel.ariaBusy = "false";
  if (wantsAnotherCheck && !sameFiles(editor.files, checked)) check();
  else drawPicture();
}

// "Run file" has no time limit, so it is stopped whenever the student asks for something else.
function stopFile() {
  if (runner.task === "run") runner.stop();
}

let latestRun = null;

function clearOutput() {
  stopFile();
  latestRun = null;
  byId("output").textContent = "";
  byId("output-panel").ariaBusy = "false";
  outcome.showText("Press Run file to see what your code prints.");
}

async function runFile() {
  const [panel, output, files] = [byId("output-panel"), byId("output"), editor.files];
  showView("results");
  byId("output-tab").click();
  clearOutput();
  const run = { printed: "", isDrawing: false };
  latestRun = run;
  const locate = editor.snapshot("run");
  byId("asks-for-input").hidden = !/\binput\(|\bstdin\b/.test(Object.values(files).join());
  panel.ariaBusy = "true";
  outcome.showText("");
  const draw = () => {
    run.isDrawing = false;
    if (run !== latestRun) return;
    output.textContent = run.printed;
    panel.scrollTop = panel.scrollHeight;
  };
  const show = (news) => {
    run.printed += news.printed ?? "";
    if (!run.isDrawing) requestAnimationFrame(draw);
    run.isDrawing = true;
  };
  const request = { task: "run", files, file: editor.shown, input: byId("input").value };
  const ending = await runner.ask(request, show).catch((error) => error);
  if (run !== latestRun) return;
  if (ending instanceof Error) outcome.showText(ending.message);
  else if (ending) markLines(outcome.show(ending, locate));
  else if (run.printed) outcome.showText(`${request.file} ran to its end.`);
  else outcome.showText(`${request.file} printed nothing. To see a value, add print(…) at its end.`);
  draw();
  panel.ariaBusy = "false";
}

async function drawPicture() {
  const [panel, files] = [byId("picture"), editor.files];
  if (!panel || panel.hidden || sameFiles(files, drawn)) return;
  drawn = files;
  const [image, caption] = panel.querySelectorAll("img, figcaption");
  panel.classList.add("stale");
  try {
    const svg = await runner.ask({ task: "picture.picture", files, arguments: [] });
    if (!svg) throw new Error("There is nothing to draw yet. Come back when more tasks pass.");
    const root = new DOMParser().parseFromString(svg, "text/html").querySelector("svg");
    root.setAttribute("style", "color-scheme: light dark; color: CanvasText; font-family: sans-serif");
    // The SVG holds values from the student's code. Shown as an image, it cannot run any script.
    const source = encodeURIComponent(new XMLSerializer().serializeToString(root));
    Object.assign(image, { src: `data:image/svg+xml,${source}`, alt: root.ariaLabel, hidden: false });
    caption.textContent = "Drawn from your code, and again each time that you run the checks.";
  } catch (error) {
    image.hidden = true;
    caption.textContent = error.message;
    drawn = null;
  }
  panel.classList.remove("stale");
}

// Saving, opening and starting again

function save() {
  const filename = saveWork(editor.files, settings);
  const advice = window === top
    ? "If it did not arrive, allow downloads and save again."
    : "If it did not arrive, copy your code, download this page and open it by itself.";
  draft.noteSaved(filename);
  showStatus();
  const name = Object.assign(document.createElement("strong"), { textContent: filename });
  notifyUntilChange("Hand in ", name, ` from your downloads, and no earlier file. ${advice}`);
}

function confirmed(question) {
  const dialog = byId("replace");
  byId("replace-words").textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue !== "")));
}

function replaceWith(files, words) {
  const before = editor.files;
  const canGoBack = !draft.isUntouched && !sameFiles(files, before);
  if (canGoBack) draft.setAside();
  checked = null;
  editor.files = files;
  editor.mark([]);
  report.showText("Press Run checks to see what to do next.");
  clearOutput();
  byId("picture")?.querySelector("img").toggleAttribute("hidden", true);
  drawn = null;
  drawPicture();
  const undo = button("Bring back what was there", () => replaceWith(before, "Your work is back."));
  if (canGoBack) notifyUntilChange(words, " ", undo);
  else notifyUntilChange(words);
}

async function open(file) {
  try {
    const files = await readWork(file, settings, editor.shown);
    const names = Object.keys(files).join(", ");
    let question = "";
    if (!looksLikeThisAssignment(files, settings)) {
      question = `${file.name} does not look like work on ${settings.title}: it lacks most of the ` +
        `functions. Replace ${names} with it all the same?`;
    } else if (!draft.isUntouched && !draft.saved?.isCurrent && !sameFiles(files, editor.files)) {
      question = `${file.name} will replace ${names} in the editor, where you have unsaved work.`;
    }
    if (question && !(await confirmed(question))) return;
    replaceWith(files, `Opened ${file.name}.`);
    goTo({ name: Object.keys(files)[0], position: 0 });
  } catch (error) {
    notify(error.message);
  }
}

function showMore() {
  const items = [...draft.earlier, ...draft.inOtherPages].map(({ label, work }) => {
    const item = document.createElement("li");
    item.append(`${label} `, button("Bring it back", () => {
      byId("about").close();
      replaceWith(work, "Your earlier work is back.");
    }));
    return item;
  });
  byId("earlier").hidden = !items.length;
  byId("earlier").querySelector("ul").replaceChildren(...items);
  byId("about").showModal();
}

// The controls

byId("run").onclick = check;
byId("run-file").onclick = runFile;
byId("stop").onclick = () => {
  runner.stop();
  byId("run").focus();
};
byId("save").onclick = save;
byId("open").onclick = () => byId("file").click();
byId("file").onchange = async ({ target }) => {
  await open(target.files[0]);
  target.value = "";
};
byId("more").onclick = showMore;
byId("reset").onclick = () => replaceWith(Object.fromEntries(settings.stubs), "You have a fresh start.");
byId("zip").onclick = async () => {
  const packed = atob((await embeddedFiles())["release.zip"]);
  download(`${settings.name}.zip`, gunzipSync(Uint8Array.from(packed, (c) => c.charCodeAt())));
};
for (const view of byId("views").children) view.onclick = () => showView(view.value);
// The dialogs have no forms, because a frame that allows only scripts would not submit them.
for (const choice of document.querySelectorAll("dialog button")) {
  choice.addEventListener("click", () => choice.closest("dialog").close(choice.value));
}
addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.altKey) return;
  // Caps Lock makes the key "S", and a keyboard with another alphabet makes it another letter.
  const isS = /^[a-z]$/i.test(event.key) ? /s/i.test(event.key) : event.code === "KeyS";
  if (!isS && event.key !== "Enter") return;
  event.preventDefault();
  if (event.repeat) return;
  if (isS) save();
  else if (event.shiftKey) runFile();
  else check();
});
// A dropped file is opened. By default the editor would paste it, or the browser would show it.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    if (type === "drop") open(event.dataTransfer.files[0]);
  }, { capture: true });
}

document.querySelectorAll(".divider").forEach(setUpDivider);
setUpTabs(byId("files"), (tab) => editor.show(tab.value));
setUpTabs(byId("result-tabs"), () => {});
showStatus();
if (draft.isUntouched && draft.inOtherPages.length) {
  const words = `This browser has work from another page for ${settings.name}. `;
  notifyUntilChange(words, button("See it", showMore));
}
if (settings.hasPlayground) {
  const playground = await import("playground");
  Object.assign(byId("playground-tab"), { textContent: playground.title, hidden: false });
  playground.start(byId("playground"), (name, ...values) => {
    stopFile();
    const task = `page_of_assignment.playground.${name}`;
    return runner.ask({ task, files: editor.files, arguments: values });
  });
}
setUpTabs(byId("tabs"), drawPicture);
