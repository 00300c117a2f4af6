"""Neovim, with the configuration of the docs."""

import json
import os
import re
import subprocess

from check_support import CLEAN, LEAK_LINE, REPOSITORY, SCALE, write_files

SESSION = """
local function wait_for_diagnostics(count)
  assert(vim.wait(60000, function() return #vim.diagnostic.get(0) == count end), "timed out")
  return vim.diagnostic.get(0)
end
vim.cmd("filetype on | edit train.py")
vim.api.nvim_buf_set_lines(0, LINE - 1, LINE - 1, true, { "s = 'é😀'; " .. CODE })
local diagnostic = wait_for_diagnostics(1)[1]
vim.api.nvim_buf_set_text(0, LINE - 1, 0, LINE - 1, 14, {})
vim.api.nvim_win_set_cursor(0, { LINE, 5 })
vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.title:find("fix") end })
wait_for_diagnostics(0)
vim.cmd.write()
io.write(vim.json.encode({ diagnostic.code, diagnostic.lnum + 1, diagnostic.col }))
"""


def test_an_unsaved_leak_is_reported_and_fixed(tmp_path):
    configuration = re.search(r"```lua\n(.*?)```", (REPOSITORY / "docs/editors.md").read_text(), re.DOTALL)[1]
    session = SESSION.replace("LINE", str(LEAK_LINE)).replace("CODE", json.dumps(SCALE.rstrip()))
    write_files({"init.lua": configuration + session, "train.py": CLEAN, "heldout.toml": ""}, tmp_path)
    environment = os.environ | {"XDG_STATE_HOME": str(tmp_path)}
    result = subprocess.run(
        ["nvim", "--clean", "-n", "-l", "init.lua"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=150,
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == ["HO101", LEAK_LINE, 14 + 4]  # the column counts bytes
    assert ".transform(X_test)" in (tmp_path / "train.py").read_text()
