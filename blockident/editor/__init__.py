"""The editor in the browser. Python owns every rule, and the page in `web` draws and sends edits.

- `document` holds a file's JSON values with their undo, `drafts` keeps them until they are saved,
  and `rewriting` saves them in the file's own text. `folder` finds the files to offer.
- `edits` changes those values, `inspection` finds what is wrong with them, and `canvas` and `forms`
  describe them to the page, with `field_text` for what is typed and `palette` for what is added.
- `runs` runs the diagram, `runner` decides when, `plots` thins its signals, and `outputs` makes
  the verdicts and downloads.
- `session` joins these, `server` and `guard` serve it, and `launch` starts that.
"""
