import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // Tests start real processes and servers, which a busy two-core machine does slowly.
    testTimeout: 60_000,
    hookTimeout: 120_000,
    // They spend half their time waiting for those, so even two cores can take more than one file at once.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    // Tests run the built package, as users do; Node loads it, so that workers and plugins share its modules.
    server: { deps: { external: [/\/dist\//] } },
  },
});
