"""What each library call does to rows. `dispatch` connects these models to the interpreter."""
