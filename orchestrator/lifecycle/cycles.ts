/** One cycle among the names, as a path that ends where it began. It keeps its own stack, as a chain may be long. */
export function findCycle(edges: Map<string, string[]>): string[] | undefined {
  const cleared = new Set<string>();
  for (const start of edges.keys()) {
    const path = new Map<string, Iterator<string>>();
    const stack: string[] = [];
    const visit = (name: string) => {
      stack.push(name);
      path.set(name, (edges.get(name) ?? []).values());
    };
    if (!cleared.has(start)) visit(start);
    for (let top = stack.at(-1); top !== undefined; top = stack.at(-1)) {
      const { done, value } = (path.get(top) as Iterator<string>).next();
      if (done) {
        cleared.add(top);
        path.delete(top);
        stack.pop();
      } else if (path.has(value)) return [...stack.slice(stack.indexOf(value)), value];
      else if (!cleared.has(value)) visit(value);
    }
  }
  return undefined;
}
