// Bundles editor.js into the console, with the licence of each package that went in.
import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const vendor = "../../src/stockade/service/console/static/vendor";
const { metafile } = await build({
  entryPoints: ["editor.js"],
  outfile: `${vendor}/codemirror.js`,
  banner: { js: "// CodeMirror, built by `make editor`. See codemirror.LICENSE.txt." },
  bundle: true,
  format: "esm",
  minify: true,
  metafile: true,
});

const folders = Object.keys(metafile.inputs).flatMap((path) => path.match(/^node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []);
const notices = [...new Set(folders)].sort().map((folder) => {
  const { name, version } = JSON.parse(readFileSync(`${folder}/package.json`));
  return `${name} ${version}\n\n${readFileSync(`${folder}/LICENSE`, "utf8").trim()}\n`;
});
writeFileSync(`${vendor}/codemirror.LICENSE.txt`, notices.join("\n---\n\n"));
