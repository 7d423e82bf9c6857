// Keeps the student's work: in the browser between visits, and in files that they open and save.
const MOST_BYTES = 1_000_000;

// An untouched stub is stored as "", so that a page built later shows its own.
export class Draft {
  #key;
  #stub;
  #isReceiving = false;

  // `onElsewhere` gets what another tab wrote, so that this one never puts older work back.
  constructor(name, stub, onElsewhere) {
    [this.#key, this.#stub] = [`autograder:${name}`, stub];
    addEventListener("storage", ({ key, newValue }) => {
      if (key !== this.#key || newValue === null) return;
      this.#isReceiving = true;
      onElsewhere(newValue || stub);
      this.#isReceiving = false;
    });
  }

  read() {
    try {
      return localStorage.getItem(this.#key) || this.#stub;
    } catch {
      return this.#stub;
    }
  }

  // Returns whether the browser kept it.
  write(text) {
    try {
      // An echo would undo what the other tab has typed since.
      if (!this.#isReceiving) localStorage.setItem(this.#key, text === this.#stub ? "" : text);
      return true;
    } catch {
      return false;
    }
  }
}

export function download(filename, content) {
  // With a text type, some browsers add .txt to the name.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export async function readCode(file) {
  if (!/\.(py|txt)$/i.test(file.name)) {
    throw new Error(`${file.name} was not opened: this page takes a .py file.`);
  }
  if (file.size > MOST_BYTES) {
    throw new Error(`${file.name} was not opened: it is over 1 MB, far more than this work needs.`);
  }
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error(
      `${file.name} was not opened: it is not UTF-8 text. In your editor, choose Save As, with ` +
        "the encoding UTF-8.",
    );
  }
}
