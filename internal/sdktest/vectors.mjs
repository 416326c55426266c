// Rewrites the test vectors of packages commit and seal with Lemma's SDK.
// Run "node vectors.mjs" in this folder. Sealed documents differ at every run.
import { writeFileSync } from "node:fs";
import { commitDeep, derivePublicKey, encrypt } from "@lemmaoracle/sdk";

const write = (path, rows) =>
  writeFileSync(new URL(path, import.meta.url), rows.map((row) => JSON.stringify(row) + "\n").join(""));

// The example that Lemma publishes.
const published = {
  json: '{"ts":"2026-08-26T04:12:07.881Z","server":"splunk-mcp","tool":"run_saved_search","actor":"agent:ops-bot","argsHash":"0x2f1c…","outcome":"ok"}',
  randomness: "3d9f0a51c7b48e26f1a05d3c8b7e42906fd15a83c26b4e0197df3a5c8b1e64",
};

const documents = String.raw`[[],{}]
false
"12"
 { "b" : [ 12 , [ ] , { "c" : null } ] , "a" : true }
[-0,-12,12.0,1e22,-1e77,18446744073709551617]
[0.5,-1.25e-7,0.000002,2e999,-2e999,1e-999]
{"k":{"lost":1},"\u006b":2,"j":3}
{"\uffff":1,"𝄞":2,"\udc00":3,"\ud834":4,"é":5}
{"\"\\\/\b\f\n\r\t\u001f\u007f\u2029":"\"\\\/\u0000<"}
["\udfff","\ud834\ud834\udd1e","\ud834x"]
{"100":1,"20":2,"":3,"__proto__":4}`.split("\n");

write("../../commit/testdata/commit-deep.jsonl", [
  published,
  ...documents.map((json) => ({ json, randomness: "00c0ffee" })),
  { json: "[1,2,3]", randomness: "fe".repeat(32), maxDepth: 1 },
  { json: "[1,2,3]", randomness: "fe".repeat(40), maxDepth: 6 },
  { json: "7", randomness: "00", maxDepth: 3 },
  { json: "{}", randomness: "01", maxDepth: 3 },
].map((row) => ({ ...row, result: commitDeep(JSON.parse(row.json), row) })));

const testPrivateKey = "00" + "5a".repeat(31);
const publicKey = derivePublicKey(testPrivateKey);
write("../../seal/testdata/encrypt.jsonl", await Promise.all(
  [published.json, "null", '["証跡𝄞"]'].map(async (json) => ({
    testPrivateKey, publicKey, json,
    ...(await encrypt(undefined, { payload: JSON.parse(json), holderKey: publicKey })),
  })),
));
