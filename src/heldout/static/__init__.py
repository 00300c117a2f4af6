"""The analyser: it tracks rows through source code without running it. `analysis.analyse` is the entry."""
