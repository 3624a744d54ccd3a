FROM node:26-slim AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:26-slim
ENV NODE_ENV=production
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
COPY --from=build /app/examples /app/examples
RUN ln -s /app/dist/cli/main.js /usr/local/bin/conclave && install -d -o node -g node /project /project/.conclave
USER node
# Mount a project here: its conclave.yaml and its plugins.
WORKDIR /project
ENTRYPOINT ["conclave"]
CMD ["--help"]
