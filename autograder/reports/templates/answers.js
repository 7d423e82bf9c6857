// What a marker types is kept in the browser as a draft, and Save writes the whole draft to a file.
//
// A draft is { editor, share, clock, saved, entries }. `editor` is a random name for this marker.
// `share` is their part of the answers, such as "0/2". `saved` is the clock at their last save.
// `clock` rises with each change, and a save is numbered by it, so the gradebook can tell which of
// two files is the later. Each entry holds one card's cells, and the version that was on show.

// If a page from disk opens local storage before Chromium has registered the page, it sometimes gets
// an empty store whose contents are then lost. Reading cookies waits for the browser. This must come
// first, because even adding a listener for `storage` events opens local storage.
try {
  void document.cookie;
} catch {
  // Where cookies are forbidden, `readDraft` finds out whether local storage is too.
}

const form = document.querySelector("form");
const share = document.getElementById("share");
const unmarked = document.getElementById("unmarked");
const cards = [...form.querySelectorAll("article")];
const PREFIX = "autograder-marking:";
const KEY = PREFIX + form.dataset.gradebook;
const FORGET_AFTER_MS = 365 * 24 * 3600 * 1000;
// For each editor, the number of their last save that the gradebook has read.
const lastSaveRead = JSON.parse(form.dataset.saves);
const markOf = (card) => card.querySelector(".mark");
const fieldsOf = (card) => [...card.querySelectorAll("input, textarea")];
// `property` is "value" for what is typed now, or "defaultValue" for what the gradebook holds.
const cellsOf = (card, property) =>
  Object.fromEntries(fieldsOf(card).map((field) => [field.name, field[property]]));
const randomName = () => crypto.getRandomValues(new Uint32Array(1))[0].toString(16);

// If local storage is full or blocked, the draft goes into the tab's history instead. There it
// outlasts a reload and Back, but not the tab.
const draftOfTab = history.state?.[KEY];
let isInLocalStorage = !draftOfTab;
let draft = draftOfTab ?? { editor: randomName(), share: "0/1", clock: 0, saved: 0, entries: {} };

// Moves the draft to the tab's history, under a new editor name. Local storage may still hold an older
// draft. If the two shared a name, a later save of that one would replace this tab's saved marks.
function leaveLocalStorage() {
  const pending = Object.entries(draft.entries).filter(([, entry]) => isPending(entry));
  draft = { ...draft, editor: randomName(), entries: Object.fromEntries(pending) };
  isInLocalStorage = false;
}

// Another tab may have changed the draft, so it is read again before each use.
function readDraft() {
  try {
    if (isInLocalStorage) draft = JSON.parse(localStorage.getItem(KEY)) ?? draft;
  } catch {
    leaveLocalStorage();
  }
}

function changeDraft(change) {
  readDraft();
  change();
  try {
    if (isInLocalStorage) localStorage.setItem(KEY, JSON.stringify(draft));
  } catch {
    leaveLocalStorage();
  }
  showProgress();
  if (!isInLocalStorage) history.replaceState({ [KEY]: draft }, "");
}

function advanceClock() {
  draft.clock = Math.max(Date.now(), draft.clock + 1);
  return draft.clock;
}

// Pages that are opened from disk may all share one small store, so saved drafts do not stay for ever.
function forgetOldDrafts() {
  for (const key of Object.keys(localStorage).filter((key) => key.startsWith(PREFIX))) {
    const { clock, saved } = JSON.parse(localStorage.getItem(key));
    if (saved && saved === clock && Date.now() - clock > FORGET_AFTER_MS) localStorage.removeItem(key);
  }
}

// An entry is pending until the gradebook has read a save that holds it.
function isPending(entry) {
  return entry.clock > (lastSaveRead[draft.editor] ?? 0);
}

// A card's `answer` is "<digest of the answer>.<digest of its marks>". If the marks have changed
// since an entry was typed, the entry goes to the first card with the same answer.
const cardsByAnswer = new Map();
for (const card of cards.toReversed()) {
  const { question, answer } = card.dataset;
  cardsByAnswer.set(`${question} ${answer}`, card).set(`${question} ${answer.split(".")[0]}`, card);
}

function cardOf(entry) {
  const name = `${entry.question} ${entry.answer}`;
  return cardsByAnswer.get(name) ?? cardsByAnswer.get(name.replace(/\.\w+$/, ""));
}

// Stores a card's mark and comment in the draft. `edited` says which of the two the marker typed in,
// and `shown` has the values that the gradebook held at the time.
function recordEntry(card, field) {
  const edited = new Set([field.name]);
  for (const [name, entry] of Object.entries(draft.entries)) {
    if (cardOf(entry) !== card) continue;
    if (isPending(entry)) entry.edited.forEach((cell) => edited.add(cell));
    delete draft.entries[name];
  }
  const { question, answer, version } = card.dataset;
  const cells = cellsOf(card, "value");
  const entry = { question, answer, version, cells, edited: [...edited], clock: advanceClock() };
  draft.entries[`${question} ${answer}`] = { ...entry, shown: cellsOf(card, "defaultValue") };
  card.querySelector(".overtaken").hidden = true;
}

// Puts the pending entries back into their cards, and says where the gradebook has changed since.
function restoreEntries() {
  readDraft();
  for (const entry of Object.values(draft.entries).filter(isPending)) {
    const card = cardOf(entry);
    if (!card) continue;
    for (const field of fieldsOf(card).filter(({ name }) => entry.edited.includes(name))) {
      field.value = entry.cells[field.name];
      if (field.name === "mark") checkMark(field);
      if (![field.value, entry.shown[field.name]].includes(field.defaultValue)) {
        const notice = card.querySelector(".overtaken");
        notice.textContent = `The gradebook now has “${field.defaultValue}” as the ${field.name}. ` +
          "To replace it, type yours again.";
        notice.hidden = false;
      }
    }
  }
}

// Whether a card is done: it has a valid mark, and any conflict between markers has been retyped.
function isSettled(card) {
  if (fieldsOf(card).some((f) => "doubted" in f.dataset && f.value === f.defaultValue)) return false;
  if (!("needsMark" in card.dataset)) return true;
  return markOf(card).validity.valid && markOf(card).value.trim() !== "";
}

function isInShare(card) {
  const [turn, markers] = share.value.split("/").map(Number);
  return card.dataset.turn % markers === turn;
}

function showProgress() {
  const ownCards = cards.filter((card) => "needsMark" in card.dataset && isInShare(card));
  const words = ownCards.length ? [`${ownCards.filter(isSettled).length} of ${ownCards.length} marked`] : [];
  if (draft.saved < draft.clock) words.push("not saved yet");
  else if (Object.values(draft.entries).some(isPending)) words.push("saved, to be graded");
  document.getElementById("progress").textContent = words.join(", ");
  document.getElementById("not-kept").hidden = isInLocalStorage;
}

function showCards() {
  for (const card of cards) card.hidden = !isInShare(card) || (unmarked.checked && isSettled(card));
}

function checkMark(mark) {
  const text = mark.value.trim().replace(",", ".");
  const isInRange = /^(\d+\.?|\d*\.\d\d?)$/.test(text) && Number(text) <= Number(mark.dataset.max);
  const isFine = isInRange || !text || mark.value === mark.defaultValue;
  mark.setCustomValidity(isFine ? "" : `Write a number from 0 to ${mark.dataset.max}, with up to 2 decimals.`);
}

function csvLine(cells) {
  // The apostrophe keeps a spreadsheet from running a comment as a formula.
  const safe = cells.map((cell) => cell.trim().replace(/^[=+@-]/, "'$&").replaceAll('"', '""'));
  return `"${safe.join('","')}"\r\n`;
}

function save() {
  draft.saved = advanceClock();
  const rows = Object.values(draft.entries).filter(isPending).map((entry) => [
    entry.question,
    cardOf(entry)?.querySelector("blockquote")?.textContent ?? "",
    entry.cells.mark ?? "",
    entry.cells.comment,
    `${entry.version} editor=${draft.editor} save=${draft.saved}`,
  ]);
  const lines = [["question", "answer", "mark", "comment", "version"], ...rows].map(csvLine);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  // Each save has its own name, so that copying an older one in cannot overwrite a newer.
  link.download = `answers-${draft.editor}-${draft.saved}.csv`;
  link.click();
}

form.addEventListener("input", ({ target }) => {
  const card = target.closest("article");
  if (target.matches(".mark")) checkMark(target);
  if (!card) showCards();
  changeDraft(() => {
    if (card) recordEntry(card, target);
    else draft.share = share.value;
  });
});
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches(".mark")) return;
  event.preventDefault();
  const later = cards.slice(cards.indexOf(event.target.closest("article")) + 1);
  later.filter((card) => !card.hidden).map(markOf).find(Boolean)?.focus();
});
// On Save the browser points out any invalid mark, which it can do only if that card is visible.
form.querySelector("button").addEventListener("click", () => {
  for (const mark of form.querySelectorAll(".mark:invalid")) mark.closest("article").hidden = false;
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  changeDraft(save);
});
// Shows what another tab has typed. A page that Back brings up gets `pageshow`, but no `storage` event.
for (const type of ["storage", "pageshow"]) {
  addEventListener(type, () => {
    restoreEntries();
    showProgress();
  });
}
addEventListener("beforeunload", (event) => {
  if (!isInLocalStorage && draft.saved < draft.clock) event.preventDefault();
});

restoreEntries();
share.value = draft.share;
showCards();
changeDraft(() => {
  if (isInLocalStorage) forgetOldDrafts();
});
