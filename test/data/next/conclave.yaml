store: sqlite
agents:
  main: ./greet.ts
