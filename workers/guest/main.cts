// Where a sandboxed child starts. V8 has taken the heap's limits from these flags by now, and keeps them. While a flag is
// set, V8 refuses the compiled code that Node ships for its own modules, which then take three times as long to load.
require("node:v8").setFlagsFromString("--max-old-space-size=0 --max-semi-space-size=0");
require("./process.cjs");
