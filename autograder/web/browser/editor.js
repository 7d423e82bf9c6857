// CodeMirror, set up for a beginner's Python. It holds all of the student's files, and shows one.
import {
  defaultKeymap,
  history,
  historyKeymap,
  indentLess,
  indentMore,
  isolateHistory,
} from "@codemirror/commands";
import { pythonLanguage } from "@codemirror/lang-python";
import {
  bracketMatching,
  indentOnInput,
  indentUnit,
  syntaxHighlighting,
} from "@codemirror/language";
import { ChangeSet, EditorState, StateEffect, StateField } from "@codemirror/state";
import {
  Decoration,
  EditorView,
  highlightActiveLineGutter,
  keymap,
  lineNumbers,
} from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";

// A notebook is edited as one file, in which a line such as `# %% cell 3` starts each cell.
const CELL_HEADING = /^# %% (\[markdown\] )?cell \d/;

// A mark highlights a line that the report points to. It is a position in the text, so it moves
// with its line.
const setMarks = StateEffect.define();
const marks = StateField.define({
  create: () => [],
  update: (positions, { effects, changes }) =>
    effects.find((effect) => effect.is(setMarks))?.value ??
      positions.map((position) => changes.mapPos(position, 1)),
});

const lineStyles = EditorView.decorations.compute(["doc", marks], (state) => {
  const styled = (name, { from }) => Decoration.line({ class: name }).range(from);
  const lines = state.field(marks).map((position) => styled("marked", state.doc.lineAt(position)));
  for (let number = 1; number <= state.doc.lines; number++) {
    const line = state.doc.line(number);
    if (CELL_HEADING.test(line.text)) lines.push(styled("cell-heading", line));
    // The rest of a line that wraps is indented, so that it cannot be taken for a new statement.
    const style = `--hang: ${Math.min(/^ */.exec(line.text)[0].length, 16) + 2}ch`;
    lines.push(Decoration.line({ attributes: { style } }).range(line.from));
  }
  return Decoration.set(lines, true);
});

// The report counts a notebook's lines from the top of their cell, so the editor does too.
function shownNumber(number, { doc }) {
  for (let above = number; above >= 1 && number <= doc.lines; above--) {
    if (CELL_HEADING.test(doc.line(above).text)) return above === number ? "" : String(number - above);
  }
  return String(number);
}

function extensions(isNotebook) {
  return [
    pythonLanguage,
    syntaxHighlighting(classHighlighter),
    indentUnit.of("    "),
    indentOnInput(),
    bracketMatching(),
    history(),
    lineNumbers(isNotebook ? { formatNumber: shownNumber } : {}),
    highlightActiveLineGutter(),
    marks,
    lineStyles,
    EditorView.lineWrapping,
    keymap.of([
      // The page runs the code on these keys, so they must not also break the line.
      { key: "Mod-Enter", run: () => true, shift: () => true },
      { key: "Ctrl-Enter", run: () => true, shift: () => true },
      // CodeMirror lets Tab leave the editor after Escape.
      { key: "Tab", run: indentMore, shift: indentLess },
      ...defaultKeymap,
      ...historyKeymap,
    ]),
    EditorView.contentAttributes.of({ "aria-label": "Your code", "aria-describedby": "keys" }),
  ];
}

export class Editor {
  #view;
  #onChange;
  #states = {};
  #snapshots = {};

  // `files` maps each file's name to its text. `notebook` names the one that is made of cells.
  constructor(parent, files, notebook, onChange) {
    for (const [name, doc] of Object.entries(files)) {
      this.#states[name] = EditorState.create({ doc, extensions: extensions(name === notebook) });
    }
    [this.shown] = Object.keys(files);
    this.notebook = notebook;
    this.#onChange = onChange;
    this.#view = new EditorView({
      parent,
      state: this.#states[this.shown],
      dispatchTransactions: (transactions) => {
        if (this.#apply(this.shown, transactions)) onChange();
      },
    });
  }

  get files() {
    const texts = Object.entries(this.#states).map(([name, state]) => [name, state.doc.toString()]);
    return Object.fromEntries(texts);
  }

  // Replaces the text of these files. One Undo in a file brings its old text back.
  set files(files) {
    for (const [name, text] of Object.entries(this.files)) {
      if (!(name in files) || files[name] === text) continue;
      const changes = { from: 0, to: text.length, insert: files[name] };
      this.#update(name, { changes, effects: setMarks.of([]), annotations: isolateHistory.of("full") });
    }
    this.#onChange();
  }

  show(name) {
    if (name === this.shown) return;
    this.shown = name;
    this.#view.setState(this.#states[name]);
    const effects = EditorView.scrollIntoView(this.#view.state.selection.main, { y: "center" });
    this.#update(name, { effects });
  }

  // Remembers the text as it is now, under a label. Returns a function that takes a file and the
  // number of a line in that text, and says where the line has moved to since.
  snapshot(label) {
    const taken = (this.#snapshots[label] = {});
    for (const [name, { doc }] of Object.entries(this.#states)) {
      taken[name] = { doc, changes: ChangeSet.empty(doc.length) };
    }
    return (name, number) => {
      const { doc, changes } = taken[name];
      const then = doc.line(Math.max(1, Math.min(number, doc.lines)));
      const indentation = then.text.length - then.text.trimStart().length;
      const position = changes.mapPos(then.from + indentation, 1);
      const state = this.#states[name];
      const line = state.doc.lineAt(position).number;
      return { name, position, number: name === this.notebook ? shownNumber(line, state) : line };
    };
  }

  // Marks these places, as a snapshot gives them, and no others. The first is brought into view.
  mark(places) {
    for (const name of Object.keys(this.#states)) {
      const positions = places.filter((place) => place.name === name).map((place) => place.position);
      this.#update(name, { effects: setMarks.of(positions) });
    }
    if (places[0]?.name !== this.shown) return;
    this.#update(this.shown, { effects: EditorView.scrollIntoView(places[0].position, { yMargin: 80 }) });
  }

  goTo({ name, position }) {
    this.show(name);
    const { to } = this.#view.state.doc.lineAt(position);
    const effects = EditorView.scrollIntoView(to, { y: "center" });
    this.#update(name, { selection: { anchor: to }, effects });
    this.#view.focus();
  }

  #update(name, change) {
    this.#apply(name, [this.#states[name].update(change)]);
  }

  // Returns whether the text changed.
  #apply(name, transactions) {
    for (const { state, changes } of transactions) {
      this.#states[name] = state;
      for (const taken of Object.values(this.#snapshots)) {
        taken[name].changes = taken[name].changes.compose(changes);
      }
    }
    if (name === this.shown) this.#view.update(transactions);
    return transactions.some((transaction) => transaction.docChanged);
  }
}
