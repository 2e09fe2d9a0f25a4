// What the console uses of CodeMirror. `make editor` bundles it.
export { closeBrackets, closeBracketsKeymap, insertBracket } from "@codemirror/autocomplete";
export { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
export { bracketMatching, indentOnInput, indentUnit, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
export { c, cpp, java } from "@codemirror/legacy-modes/mode/clike";
export { go } from "@codemirror/legacy-modes/mode/go";
export { javascript } from "@codemirror/legacy-modes/mode/javascript";
export { python } from "@codemirror/legacy-modes/mode/python";
export { r } from "@codemirror/legacy-modes/mode/r";
export { rust } from "@codemirror/legacy-modes/mode/rust";
export { shell } from "@codemirror/legacy-modes/mode/shell";
export { EditorState } from "@codemirror/state";
export { EditorView, highlightActiveLineGutter, keymap, lineNumbers } from "@codemirror/view";
export { classHighlighter } from "@lezer/highlight";
