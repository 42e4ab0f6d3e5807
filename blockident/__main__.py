from blockident.cli import app

app(prog_name="blockident")
