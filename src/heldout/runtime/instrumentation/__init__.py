"""Library-independent mechanisms: function hooks, call stacks, the recorder and its record types."""
