// Prints the seconds that Lemma's SDK takes to commit to one record and encrypt it.
import { commitDeep, derivePublicKey, encrypt } from "@lemmaoracle/sdk";
import { readFileSync } from "node:fs";

const records = readFileSync(process.argv[1], "utf8").trim().split("\n").map((line) => {
  const { ts, server, tool, actor, argsHash, outcome, eventHash } = JSON.parse(line);
  return { ts, server, tool, actor, argsHash, outcome, eventHash };
});
const holderKey = derivePublicKey("01".repeat(32));
const warmUp = 100;

let start;
for (const [i, payload] of records.entries()) {
  if (i === warmUp) start = performance.now();
  commitDeep(payload);
  await encrypt({ apiBase: "http://127.0.0.1" }, { payload, holderKey });
}
console.log((performance.now() - start) / 1000 / (records.length - warmUp));
