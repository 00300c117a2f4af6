/** Starts `heldout server`, and restarts it when the environment or the setting changes. */

import { PVSC_EXTENSION_ID, PythonExtension } from "@vscode/python-extension";
import * as vscode from "vscode";
import { type DocumentFilter, LanguageClient } from "vscode-languageclient/node";
import { listCommands, probeCommand } from "./commands";

const DOCUMENT_SELECTOR: DocumentFilter[] = [
  ...["file", "untitled", "vscode-notebook-cell"].map((scheme) => ({ scheme, language: "python" })),
  // Configuration files and launchers decide what a program does.
  { scheme: "file", pattern: "**/*.{yaml,yml,json,toml,sh,bash,slurm,sbatch}" },
  { scheme: "file", pattern: "**/{Makefile,makefile,GNUmakefile,MLproject}" },
];

let client: LanguageClient | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const log = vscode.window.createOutputChannel("heldout", { log: true });
  const python = await getPythonApi(log);
  let lastRestart = Promise.resolve();
  // In sequence, so that two events cannot leave two servers running.
  const restart = () => {
    lastRestart = lastRestart.then(() => restartServer(python, log)).catch((error) => log.error(error));
    return lastRestart;
  };
  context.subscriptions.push(
    log,
    vscode.commands.registerCommand("heldout.restart", restart),
    vscode.workspace.onDidChangeConfiguration((event) => event.affectsConfiguration("heldout") && restart()),
  );
  python?.environments.onDidChangeActiveEnvironmentPath(restart, undefined, context.subscriptions);
  await restart();
}

export async function deactivate(): Promise<void> {
  const stoppingClient = client;
  client = undefined;
  await stoppingClient?.dispose();
}

async function getPythonApi(log: vscode.LogOutputChannel): Promise<PythonExtension | undefined> {
  try {
    return vscode.extensions.getExtension(PVSC_EXTENSION_ID) && (await PythonExtension.api());
  } catch (error) {
    log.warn(`The Python extension is not available: ${error}`);
    return undefined;
  }
}

async function restartServer(
  python: PythonExtension | undefined,
  log: vscode.LogOutputChannel,
): Promise<void> {
  await deactivate().catch((error) => log.warn(`The server did not stop: ${error}`));
  const workspaceUri = vscode.workspace.workspaceFolders?.[0]?.uri;
  const environment = await python?.environments.resolveEnvironment(
    python.environments.getActiveEnvironmentPath(workspaceUri),
  );
  const commands = listCommands({
    configuredPath: vscode.workspace.getConfiguration("heldout", workspaceUri).get("path", ""),
    selectedInterpreter: environment?.executable.uri?.fsPath,
    workspaceDirectory: workspaceUri?.fsPath,
  });
  for (const command of commands) {
    const failure = await probeCommand(command, workspaceUri?.fsPath);
    log.info(`${command.command}: ${failure ?? "starting the server"}`);
    if (failure === undefined) {
      client = new LanguageClient("heldout", command, {
        documentSelector: DOCUMENT_SELECTOR,
        outputChannel: log,
      });
      return client.start();
    }
  }
  void vscode.window
    .showWarningMessage(
      "heldout was not found, so nothing is checked for leaks. Install it with its server extra, or set heldout.path.",
      "Show Log",
    )
    .then((choice) => choice && log.show());
}
