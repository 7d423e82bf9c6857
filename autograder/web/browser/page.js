// Joins the editor, Python and the panes.
import { Editor } from "editor";
import { setUpDivider, setUpTabs } from "panes";
import { lineToMark, scrollToFailure, showReport } from "report";
import { embeddedFiles, Runner } from "runner";
import { download, Draft, readCode } from "work";

const STATES = {
  starting: "Python is starting. Read on.",
  ready: "Python is ready.",
  running: "Running…",
  failed: "Python could not start.",
};
const part = (id) => document.getElementById(id);
const { name, stub, hasPlayground } = JSON.parse(part("settings").textContent);
const filename = `${name}.py`;

const draft = new Draft(name, stub, (text) => (editor.text = text));
const editor = new Editor(part("editor"), draft.read(), keep);
const runner = new Runner((state, why) => {
  document.body.dataset.python = state;
  part("state").textContent = STATES[state];
  if (why) part("report").textContent = why;
});
let [inAFile, checked, drawn, isWaiting] = [stub, null, null, false];

function keep(text) {
  const kept = draft.write(text);
  part("not-kept").hidden = kept;
  part("kept").hidden = !kept;
  part("outdated").hidden = checked === null || text === checked;
  onbeforeunload = kept || text === inAFile ? null : (event) => event.preventDefault();
}

function notify(words) {
  part("notice").textContent = words;
}

async function check() {
  const report = part("report");
  // The line is still being looked for when the report shows, so a run may have to wait its turn.
  isWaiting = report.ariaBusy === "true";
  if (isWaiting) return;
  report.ariaBusy = "true";
  report.classList.add("stale");
  notify("");
  const code = (checked = editor.text);
  part("outdated").hidden = true;
  let printed = "";
  const show = (more) => {
    printed += more;
    report.classList.remove("stale");
    showReport(report, printed, (number) => editor.goToLine(number));
    scrollToFailure(report);
    part("score").textContent = /^Score: (\S+)/m.exec(printed)?.[1] ?? "";
    const line = lineToMark(printed);
    if (editor.text === code) editor.markLine(line);
    part("pointer").textContent = line ? `Look at line ${line}` : "";
    part("pointer").onclick = (event) => {
      event.preventDefault();
      editor.goToLine(line);
    };
  };
  await runner.ask({ task: "check", code }, show).catch((error) => {
    // Once there is a score, it was only the search for the line that did not finish.
    if (!/^Score: /m.test(printed)) show(printed ? `\n${error.message}` : error.message);
  });
  report.ariaBusy = "false";
  if (isWaiting && editor.text !== code) check();
  else drawPicture();
}

async function drawPicture() {
  const [panel, code] = [part("picture"), editor.text];
  if (!panel || panel.hidden || code === drawn) return;
  drawn = code;
  const [image, caption] = panel.querySelectorAll("img, figcaption");
  panel.classList.add("stale");
  try {
    const svg = await runner.ask({ task: "picture.picture", code, arguments: [] });
    if (!svg) throw new Error("There is nothing to draw yet. Come back when more tasks pass.");
    const root = new DOMParser().parseFromString(svg, "text/html").querySelector("svg");
    root.setAttribute(
      "style",
      "color-scheme: light dark; color: CanvasText; font-family: sans-serif",
    );
    // As an image it can run nothing, whatever values from the student's code it holds.
    const source = encodeURIComponent(new XMLSerializer().serializeToString(root));
    Object.assign(image, {
      src: `data:image/svg+xml,${source}`,
      alt: root.ariaLabel,
      hidden: false,
    });
    caption.textContent = "Drawn from your code, and again each time that you run the checks.";
  } catch (error) {
    [image.hidden, caption.textContent, drawn] = [true, error.message, null];
  }
  panel.classList.remove("stale");
}

function save() {
  download(filename, inAFile = editor.text);
  keep(inAFile);
  const framed = window === top ? "" : " If none came, download this page and open it by itself.";
  notify(`Look for ${filename} in your downloads. That is the file to hand in.${framed}`);
}

// Resolves to whether the editor's text was replaced.
async function replaceWith(text) {
  if (![text, stub, inAFile].includes(editor.text)) {
    const dialog = part("replace");
    dialog.returnValue = "";
    dialog.showModal();
    await new Promise((resolve) => (dialog.onclose = resolve));
    if (!dialog.returnValue) return false;
    if (dialog.returnValue === "save") save();
  }
  editor.text = text;
  keep(inAFile = editor.text);
  return true;
}

part("run").onclick = check;
part("stop").onclick = () => {
  runner.stop();
  part("run").focus();
};
part("save").onclick = save;
part("open").onclick = () => part("file").click();
part("file").onchange = async ({ target }) => {
  const [file] = target.files;
  try {
    if (await replaceWith(await readCode(file))) notify(`Opened ${file.name}.`);
  } catch (error) {
    notify(error.message);
  }
  target.value = "";
};
part("more").onclick = () => part("about").showModal();
part("reset").onclick = () => replaceWith(stub);
part("zip").onclick = async () => {
  const packed = Uint8Array.from(
    atob((await embeddedFiles())["release.zip"]),
    (c) => c.charCodeAt(),
  );
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  download(`${name}.zip`, await new Response(stream).blob());
};
// No forms: a frame that allows only scripts would not submit them.
for (const button of document.querySelectorAll("dialog button")) {
  button.addEventListener("click", () => button.closest("dialog").close(button.value));
}
addEventListener("keydown", (event) => {
  const action = (event.ctrlKey || event.metaKey) && { Enter: check, s: save }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

document.querySelectorAll(".divider").forEach(setUpDivider);
keep(editor.text);
if (hasPlayground) {
  const playground = await import("playground");
  Object.assign(part("playground-tab"), { textContent: playground.title, hidden: false });
  playground.start(part("playground"), (function_, ...values) => {
    const task = `page_of_assignment.playground.${function_}`;
    return runner.ask({ task, code: editor.text, arguments: values });
  });
}
setUpTabs(part("tabs"), drawPicture);
