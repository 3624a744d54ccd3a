# Sourced by a step that needs PostgreSQL. Starts one on loopback until the step ends, and sets CONCLAVE_TEST_POSTGRES.
pg_tools="${CI_SCRATCH:-}/tools/bin"
if [ ! -x "$pg_tools/initdb" ]; then
  if command -v initdb >/dev/null; then pg_tools=$(dirname "$(command -v initdb)"); else
    pg_tools="$(mktemp -d)/tools/bin" && chmod 755 "${pg_tools%/tools/bin}"
    micromamba create -qy -p "${pg_tools%/bin}" -c conda-forge postgresql
  fi
fi
# PostgreSQL refuses to run as root.
pg_run() { if [ "$(id -u)" = 0 ]; then (cd / && runuser -u nobody -- "$pg_tools/$1" "${@:2}"); else "$pg_tools/$1" "${@:2}"; fi; }
pg_dir=$(mktemp -d) && chmod 777 "$pg_dir"
pg_port=$(node --input-type=module -e 'console.log(String(await (await import("./test/ports.mjs")).freePort()))')
trap 'pg_run pg_ctl -D "$pg_dir/data" -m fast stop >/dev/null; rm -rf "$pg_dir"' EXIT
pg_run initdb -D "$pg_dir/data" -U postgres -A trust -E UTF8 --no-sync >/dev/null
pg_run pg_ctl -D "$pg_dir/data" -l "$pg_dir/log" -w \
  -o "-p $pg_port -c listen_addresses=127.0.0.1 -c unix_socket_directories=" start >/dev/null
export CONCLAVE_TEST_POSTGRES="postgres://postgres@127.0.0.1:$pg_port/postgres"
