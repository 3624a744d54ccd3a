import type * as Server from "../server/index.js";
import { installed } from "./installed.js";

const load = () => installed<typeof Server>("conclave-agents/server");

export const serve: typeof Server.serve = async (...args) => (await load()).serve(...args);
export const createHandler: typeof Server.createHandler = async (...args) => (await load()).createHandler(...args);
