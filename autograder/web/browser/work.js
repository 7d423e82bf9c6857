// Keeps the student's work: in the browser between visits, and in files that they open and save.
// "Work" is always an object that maps each file's name to its text.
import { strToU8, unzipSync, zipSync } from "fflate";

const MAX_FILE_BYTES = 1_000_000;
const MAX_ZIP_BYTES = 30_000_000;
const MAX_EARLIER_VERSIONS = 8;

// Whether `other` has the same text for each file in `one`. `other` may be null, or have more files.
export const sameFiles = (one, other) => Object.keys(one).every((name) => one[name] === other?.[name]);

function readStorage(key) {
  try {
    // A page from disk that uses local storage before Chromium has registered it sometimes gets an
    // empty store, whose contents are then lost. Reading cookies waits for the browser.
    void document.cookie;
    return localStorage.getItem(key);
  } catch {
    return null;
  }
}

// The work as the browser keeps it: { changed, saved, earlier, title }. `changed` has only the files
// that differ from their stubs, so that a rebuilt page shows its new stubs for the others.
export class Draft {
  #settings;
  #stubs;
  #key;
  #record;
  isKept = true;

  // `onElsewhere` is called with the work when another tab changes it, so that both tabs agree.
  constructor(settings, onElsewhere) {
    this.#settings = settings;
    this.#stubs = Object.fromEntries(settings.stubs);
    this.#key = `autograder:${settings.name}:${settings.course}`;
    this.#record = JSON.parse(readStorage(this.#key)) ?? this.#firstRecord();
    this.#store();
    const follow = () => {
      const record = JSON.parse(readStorage(this.#key));
      // Work that could not be stored exists only in this tab, so nothing may replace it.
      if (!record || !this.isKept) return;
      this.#record = record;
      onElsewhere(this.work);
    };
    addEventListener("storage", ({ key }) => {
      if (key === this.#key) follow();
    });
    // A page that the Back button restores has missed the storage events from other tabs.
    addEventListener("pageshow", ({ persisted }) => {
      if (persisted) follow();
    });
  }

  get work() {
    return this.#withStubs(this.#record.changed);
  }

  set work(work) {
    // Writing what another tab has just sent would undo whatever it has typed since.
    if (sameFiles(work, this.work)) return;
    this.#record.changed = this.#changed(work);
    this.#store();
  }

  get isUntouched() {
    return sameFiles(this.#stubs, this.work);
  }

  // The last download, as { filename, isCurrent }, or null.
  get saved() {
    const { saved } = this.#record;
    if (!saved) return null;
    return { filename: saved.filename, isCurrent: sameFiles(this.work, this.#withStubs(saved.changed)) };
  }

  noteSaved(filename) {
    this.#record.saved = { filename, changed: this.#record.changed };
    this.#store();
  }

  // Lists the work that "Open" or "Start again" replaced, the latest first. Even work that was
  // saved is kept, because a page cannot tell whether a download arrived.
  get earlier() {
    return this.#record.earlier.map(({ label, changed }) => ({ label, work: this.#withStubs(changed) }));
  }

  // Adds the current work to `earlier`.
  setAside() {
    if (this.isUntouched) return;
    const { changed, earlier } = this.#record;
    const when = new Date().toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
    const others = earlier.filter((entry) => !sameFiles(this.work, this.#withStubs(entry.changed)));
    this.#record.earlier = [{ label: `Replaced on ${when}`, changed }, ...others].slice(0, MAX_EARLIER_VERSIONS);
    this.#store();
  }

  // Work from other pages with this assignment's name, such as this one before its course was renamed.
  get inOtherPages() {
    const prefix = `autograder:${this.#settings.name}:`;
    const keys = this.isKept ? Object.keys(localStorage) : [];
    return keys.filter((key) => key.startsWith(prefix) && key !== this.#key)
      .map((key) => JSON.parse(readStorage(key)))
      .map(({ title, changed }) => ({ label: `From another page, “${title}”`, work: this.#withStubs(changed) }))
      .filter(({ work }) => !sameFiles(this.#stubs, work) && looksLikeThisAssignment(work, this.#settings));
  }

  // A page built by version 0.2 kept its one file as plain text, under the assignment's name.
  #firstRecord() {
    const { name, title } = this.#settings;
    const text = readStorage(`autograder:${name}`);
    const old = { [`${name}.py`]: text };
    const changed = text && looksLikeThisAssignment(old, this.#settings) ? old : {};
    return { changed, saved: null, earlier: [], title };
  }

  #withStubs(changed) {
    return Object.fromEntries(this.#settings.stubs.map(([name, stub]) => [name, changed[name] ?? stub]));
  }

  #changed(work) {
    return Object.fromEntries(Object.entries(work).filter(([name, text]) => text !== this.#stubs[name]));
  }

  #store() {
    try {
      localStorage.setItem(this.#key, JSON.stringify(this.#record));
      this.isKept = true;
    } catch {
      this.isKept = false;
    }
  }
}

const definedIn = (text) => [...text.matchAll(/^(?:def|class) +(\w+)/gm)].map((match) => match[1]);

// Whether these files define at least half of the functions and classes that their stubs do.
export function looksLikeThisAssignment(files, { stubs }) {
  const wanted = stubs.filter(([name]) => name in files).flatMap(([, stub]) => definedIn(stub));
  const defined = Object.values(files).flatMap(definedIn);
  return 2 * wanted.filter((name) => defined.includes(name)).length >= wanted.length;
}

export function download(filename, content) {
  // With a text type, some browsers add .txt to the name.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

let lastSave = 0;

// Downloads the work and returns the file's name, such as perceptron_2027-03-04_23-15-02.py.
// A name is never used twice: a browser would keep it for the older file, and rename the newer.
export function saveWork(work, { name, savesZip }) {
  lastSave = Math.max(Date.now(), lastSave + 1000);
  const local = new Date(lastSave - 60_000 * new Date().getTimezoneOffset());
  const time = local.toISOString().slice(0, 19).replace("T", "_").replaceAll(":", "-");
  const files = Object.entries(work).map(([path, text]) => [path, strToU8(text)]);
  const filename = `${name}_${time}.${savesZip ? "zip" : "py"}`;
  download(filename, savesZip ? zipSync(Object.fromEntries(files)) : files[0][1]);
  return filename;
}

// Reads a .py or .zip that the student has opened. A .py whose name fits none of the assignment's
// files is taken to be `shown`, the file that the editor is showing.
export async function readWork(file, { stubs, savesZip }, shown) {
  const names = stubs.map(([name]) => name);
  const refusal = (cause) => new Error(`${file.name} was not opened: ${cause}`);
  const isZip = savesZip && /\.zip$/i.test(file.name);
  if (!isZip && !/\.(py|txt)$/i.test(file.name)) {
    throw refusal(`this page takes a .py file${savesZip ? ", or a zip that it saved" : ""}.`);
  }
  const limit = isZip ? MAX_ZIP_BYTES : MAX_FILE_BYTES;
  if (file.size > limit) throw refusal(`it is over ${limit / 1e6} MB, far more than this work needs.`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  const found = isZip ? filesInZip(bytes, names) : [[closestName(file.name, names) ?? shown, bytes]];
  if (!found.length) throw refusal(`it is damaged, or holds none of ${names.join(", ")}.`);
  try {
    const decoder = new TextDecoder("utf-8", { fatal: true });
    const text = (content) => decoder.decode(content).replace(/\r\n?/g, "\n");
    return Object.fromEntries(found.map(([name, content]) => [name, text(content)]));
  } catch {
    throw refusal("it is not UTF-8 text. In your editor, choose Save As, with the encoding UTF-8.");
  }
}

// Finds the assignment's file that a download is a copy of: `deck (1).py` gives `src/deck.py`.
function closestName(filename, names) {
  const stem = (name) => name.split("/").at(-1).replace(/\.py$/, "");
  const fitting = names.filter((name) => filename.startsWith(stem(name)));
  return fitting.sort((one, other) => stem(other).length - stem(one).length)[0];
}

function filesInZip(bytes, names) {
  const isCopyOf = (path, name) => `/${path}`.endsWith(`/${name}`);
  const filter = (entry) => entry.originalSize <= MAX_FILE_BYTES && names.some((n) => isCopyOf(entry.name, n));
  try {
    const entries = unzipSync(bytes, { filter });
    const paths = Object.keys(entries).sort((one, other) => one.length - other.length);
    const found = names.map((name) => [name, entries[paths.find((path) => isCopyOf(path, name))]]);
    return found.filter(([, content]) => content);
  } catch {
    return [];
  }
}
