"""The editor in the browser. Python owns every rule, and the page in `web` draws and sends edits.

- `document` holds a file's JSON values with their undo, and `rewriting` saves them in its text.
- `edits` changes those values, `inspection` finds what is wrong with them, and `canvas` and `forms`
  describe them to the page, with `field_text` for what is typed.
- `runs` runs the diagram, and `plots` thins its signals.
- `session` joins these, `server` and `guard` serve it, and `launch` starts that.
"""
