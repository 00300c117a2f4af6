collect_ignore_glob = ["*"]  # programs for the tests to check and run
