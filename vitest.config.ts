import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // Tests start real processes and servers, which a busy two-core machine does slowly.
    testTimeout: 60_000,
    hookTimeout: 120_000,
    // Tests run the built package, as users do; Node loads it, so that workers and plugins share its modules.
    server: { deps: { external: [/\/dist\//] } },
  },
});
