/** Finds the command that starts the language server. */

import { execFile } from "node:child_process";
import { homedir } from "node:os";
import { join, resolve } from "node:path";

const PROBE_TIMEOUT_MS = 30_000;
const VENV_INTERPRETER = process.platform === "win32" ? "Scripts/python.exe" : "bin/python";

export interface Command {
  command: string;
  args: string[];
}

export interface SearchOptions {
  configuredPath: string;
  selectedInterpreter: string | undefined;
  workspaceDirectory: string | undefined;
}

/** Returns the commands to try, in order. A configured path has no fallback. */
export function listCommands({
  configuredPath,
  selectedInterpreter,
  workspaceDirectory,
}: SearchOptions): Command[] {
  if (configuredPath) {
    const path = configuredPath.replace(/^~(?=[/\\])/, homedir);
    return [
      { command: /[/\\]/.test(path) ? resolve(workspaceDirectory ?? "", path) : path, args: ["server"] },
    ];
  }
  const interpreters = [
    selectedInterpreter,
    workspaceDirectory && join(workspaceDirectory, ".venv", VENV_INTERPRETER),
  ];
  // -P: a module in the workspace must not replace one that the server imports.
  const args = ["-P", "-m", "heldout", "server"];
  return [
    ...interpreters.flatMap((command) => (command ? [{ command, args }] : [])),
    { command: "heldout", args: ["server"] },
  ];
}

/** Returns why `command` cannot serve, or undefined if it can. A working server exits with 0 when its input ends. */
export function probeCommand(
  { command, args }: Command,
  cwd: string | undefined,
): Promise<string | undefined> {
  return new Promise((resolveFailure) => {
    execFile(command, args, { cwd, timeout: PROBE_TIMEOUT_MS }, (error, _stdout, stderr) =>
      resolveFailure(error ? stderr.trim() || error.message : undefined),
    ).stdin?.end();
  });
}
