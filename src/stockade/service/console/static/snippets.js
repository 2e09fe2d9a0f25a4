// A request as a command or a program. The key is never copied: both read it from the environment.
import { urlOf } from "./api.js";
import { currentKey } from "./key.js";

const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;

function curl(request) {
  const key = currentKey() ? ['-H "Authorization: Bearer $STOCKADE_KEY"'] : [];
  const body = ["-H 'Content-Type: application/json'", `--data-raw ${quoted(JSON.stringify(request))}`];
  return [`curl ${quoted(urlOf("api/v1/execute"))}`, ...key, ...body].join(" \\\n  ");
}

// JSON's strings, numbers and lists are also Python's.
const keywords = (values) => Object.entries(values).map(([name, value]) => `${name}=${JSON.stringify(value)}`);

function python({ code, limits, ...options }) {
  const words = [JSON.stringify(code), ...keywords(options)];
  if (limits) words.push(`limits=stockade.Limits(${keywords(limits).join(", ")})`);
  const key = currentKey() ? ', os.environ["STOCKADE_KEY"]' : "";
  return [
    `${key && "import os\n"}import stockade\n`,
    `with stockade.Client(${JSON.stringify(urlOf(".").slice(0, -1))}${key}) as client:`,
    "    result = client.run(",
    ...words.map((word) => `        ${word},`),
    "    )",
    "print(result.status, result.stdout)\n",
  ].join("\n");
}

export const SNIPPETS = { curl, python };
