"""A data folder and a database, with the servers and commands that share them."""

import json
import os
import subprocess

from tests.serving import STOCKADE, running_server


class Deployment:
    def __init__(self, folder, config="", **env):
        self.folder = folder
        (folder / "stockade.toml").write_text(config)
        self.env = {"STOCKADE_DATA_DIR": str(folder / "data"), "STOCKADE_CONFIG": str(folder / "stockade.toml"), **env}

    def serve(self, *flags, **env):
        return running_server(*flags, **self.env | env)

    def command(self, *words, exit_code=0):
        done = subprocess.run([*STOCKADE, *words], env=os.environ | self.env, capture_output=True, text=True)
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done.stdout if exit_code != 125 else done.stderr

    def key(self, tenant):
        return self.command("keys", "create", tenant).removesuffix("\n")

    def audit(self, *flags):
        return [json.loads(line) for line in self.command("audit", "export", *flags).split("\n")[:-1]]


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def program(code="print(45)", **fields):
    return {"language": "python", "code": code, **fields}
