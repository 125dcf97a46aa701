// Obeys one JSON command for each line of input, and writes one JSON line in reply.

import { createInterface } from "node:readline";

export const warnings = [];
console.warn = console.error = (...words) => warnings.push(words.map(String).join(" "));

export async function obey(commands) {
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, options] = JSON.parse(line);
    const reply = await commands[name](options);
    process.stdout.write(`${JSON.stringify({ ...reply, warnings: warnings.splice(0) })}\n`);
  }
}
