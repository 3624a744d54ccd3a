// What a child starts from. Required, the guest's modules load in one go; imported, each waits on the thread pool.
if (process.features.require_module) require("./process.js");
else import("./process.js");
