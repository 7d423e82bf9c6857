// CodeMirror, set up for a beginner's Python, with one line that the report can mark.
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
import { EditorState, StateEffect, StateField } from "@codemirror/state";
import {
  Decoration,
  EditorView,
  highlightActiveLineGutter,
  keymap,
  lineNumbers,
} from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";

const mark = StateEffect.define();
const markedLine = StateField.define({
  create: () => Decoration.none,
  update(marks, change) {
    const place = change.effects.find((effect) => effect.is(mark));
    if (!place) return marks.map(change.changes);
    if (place.value === null) return Decoration.none;
    return Decoration.set(Decoration.line({ class: "marked" }).range(place.value));
  },
  provide: (field) => EditorView.decorations.from(field),
});

export class Editor {
  #view;

  constructor(parent, text, onChange) {
    const extensions = [
      pythonLanguage,
      syntaxHighlighting(classHighlighter),
      indentUnit.of("    "),
      indentOnInput(),
      bracketMatching(),
      history(),
      lineNumbers(),
      highlightActiveLineGutter(),
      markedLine,
      EditorView.lineWrapping,
      keymap.of([
        // The page runs the checks on these keys, so they must not also break the line.
        { key: "Mod-Enter", run: () => true },
        { key: "Ctrl-Enter", run: () => true },
        // CodeMirror lets Tab leave the editor after Escape.
        { key: "Tab", run: indentMore, shift: indentLess },
        ...defaultKeymap,
        ...historyKeymap,
      ]),
      EditorView.contentAttributes.of({ "aria-label": "Your code", "aria-describedby": "keys" }),
      EditorView.updateListener.of((update) => update.docChanged && onChange(this.text)),
    ];
    this.#view = new EditorView({ parent, state: EditorState.create({ doc: text, extensions }) });
  }

  get text() {
    return this.#view.state.doc.toString();
  }

  // As one step that Undo takes back.
  set text(insert) {
    const changes = { from: 0, to: this.#view.state.doc.length, insert };
    this.#view.dispatch({
      changes,
      effects: mark.of(null),
      annotations: isolateHistory.of("full"),
    });
  }

  // With no number, no line is marked.
  markLine(number) {
    const from = number ? this.#line(number).from : null;
    const scroll = number ? [EditorView.scrollIntoView(from, { yMargin: 60 })] : [];
    this.#view.dispatch({ effects: [mark.of(from), ...scroll] });
  }

  goToLine(number) {
    const { to } = this.#line(number);
    const effects = EditorView.scrollIntoView(to, { y: "center" });
    this.#view.dispatch({ selection: { anchor: to }, effects });
    this.#view.focus();
  }

  #line(number) {
    const { doc } = this.#view.state;
    return doc.line(Math.max(1, Math.min(number, doc.lines)));
  }
}
