import piston from "piston-client";

const [server, language, code] = process.argv.slice(2);
console.log(JSON.stringify(await piston({ server }).execute(language, code)));
