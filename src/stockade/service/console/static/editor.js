import { find } from "./dom.js";
import * as cm from "./vendor/codemirror.js";

const MODES = {
  bash: cm.shell, c: cm.c, cpp: cm.cpp, go: cm.go, java: cm.java,
  javascript: cm.javascript, python: cm.python, r: cm.r, rust: cm.rust,
};

/** Left to itself, Chromium keeps the colour of replaced text in an inline style, which the page's policy forbids. */
function typeOverSelection({ inputType, data, cancelable }, view) {
  const { state } = view;
  if (inputType !== "insertText" || !data || !cancelable || state.selection.main.empty) return false;
  const typed = { userEvent: "input.type", scrollIntoView: true };
  view.dispatch(cm.insertBracket(state, data) ?? state.update(state.replaceSelection(data), typed));
  return true;
}

export function createEditor(parent, onChange) {
  const extensions = [
    cm.EditorView.cspNonce.of(find("[nonce]").nonce),
    cm.EditorView.contentAttributes.of({ "aria-label": "Code" }),
    cm.EditorView.updateListener.of((update) => update.docChanged && onChange()),
    cm.EditorView.domEventHandlers({ beforeinput: typeOverSelection }),
    cm.lineNumbers(),
    cm.highlightActiveLineGutter(),
    cm.history(),
    cm.indentUnit.of("    "),
    cm.indentOnInput(),
    cm.bracketMatching(),
    cm.closeBrackets(),
    cm.syntaxHighlighting(cm.classHighlighter),
    cm.keymap.of([
      { key: "Mod-Enter", run: () => true }, // it runs the program, and must not also add a line
      ...cm.closeBracketsKeymap,
      ...cm.defaultKeymap,
      ...cm.historyKeymap,
      cm.indentWithTab,
    ]),
  ];
  const stateOf = (doc, mode) =>
    cm.EditorState.create({ doc, extensions: [extensions, mode ? cm.StreamLanguage.define(mode) : []] });
  const view = new cm.EditorView({ parent, state: stateOf("") });
  return {
    code: () => view.state.doc.toString(),
    open: (code, language) => view.setState(stateOf(code, MODES[language])),
  };
}
