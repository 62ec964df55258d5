"""Credentials and endpoints, from where each store's own tools keep them.

Each test runs in a process of its own, with an empty home. Every service that gives credentials is
the stand-in, and a request for any other host would end at a proxy on loopback that is not there.
"""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
import time
import urllib.parse

import pytest
from support import cli
from urls import noise, npy

NOWHERE = "http://127.0.0.1:9"
LATER = "2999-01-01T00:00:00Z"
KEYS = "aws_access_key_id = {}\naws_secret_access_key = secret\n"
SSO = """[profile work]
sso_session = acme
sso_account_id = 123456789012
sso_role_name = Reader
[sso-session acme]
sso_region = eu-west-1
sso_start_url = https://acme.test/start
"""


class User:
    """A home folder and variables. `issued` holds the requests for credentials."""

    def __init__(self, store, home):
        self.store, self.home, self.issued, self.read = store, home, [], []
        self.env = {
            name: os.environ[name]
            for name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
            if name in os.environ
        }
        self.env |= {"HOME": str(home), "REELSET_RETRIES": "0", "HF_ENDPOINT": NOWHERE}
        self.env |= {"HTTP_PROXY": NOWHERE, "HTTPS_PROXY": NOWHERE, "NO_PROXY": "127.0.0.1"}
        self.env |= {"AWS_ENDPOINT_URL": store.url, "AWS_EC2_METADATA_DISABLED": "true"}
        self.env |= {"AWS_METADATA_ENDPOINT": NOWHERE, "AWS_EC2_METADATA_SERVICE_ENDPOINT": NOWHERE}
        self.env |= {"GCE_METADATA_HOST": "127.0.0.1:9", "GCE_METADATA_IP": "127.0.0.1:9"}
        self.env |= {
            "AZURE_MSI_ENDPOINT": NOWHERE,
            "CLOUDSDK_AUTH_TOKEN_HOST": f"{store.url}/token",
        }
        self.answers = {}
        store.objects["a.npy"], store.habit = npy(100), self.answer

    def answer(self, request):
        if request.path.startswith("/box"):
            return self.read.append((request.headers, request.query))
        self.issued.append(
            (request.key, request.headers, urllib.parse.unquote(request.body.decode()))
        )
        answer = self.answers.get(request.key, (404,))
        if isinstance(answer, tuple):
            return answer
        return 200, (answer if isinstance(answer, str) else json.dumps(answer)).encode()

    def write(self, name, content):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return str(self.home / name)

    def run(self, url="s3://box/a.npy", status=0, **variables):
        """The error, or else the `Authorization` that the object was asked for with."""
        self.read.clear()
        done = cli("info", url, env=self.env | variables, status=status)
        return done.stderr if status else self.read[0][0]["Authorization"]

    def key_and_region(self, **variables):
        return re.search(r"Credential=(\w+)/\d+/([\w-]+)/s3", self.run(**variables)).groups()

    def log_in(self, **fields):
        name = hashlib.sha1(b"acme").hexdigest()
        self.write(
            f".aws/sso/cache/{name}.json", {"accessToken": "first", "expiresAt": LATER, **fields}
        )
        keys = {"accessKeyId": "SSO", "secretAccessKey": "secret", "sessionToken": "session"}
        self.answers["federation/credentials"] = {"roleCredentials": {**keys, "expiration": 2**44}}


@pytest.fixture
def user(store, tmp_path):
    return User(store, tmp_path)


def sts_answer(action):
    keys = "<AccessKeyId>ROLEROLEROLEROLE</AccessKeyId><SecretAccessKey>secret</SecretAccessKey>"
    keys += f"<SessionToken>session</SessionToken><Expiration>{LATER}</Expiration>"
    result = f"<{action}Result><Credentials>{keys}</Credentials></{action}Result>"
    return f"<{action}Response>{result}</{action}Response>"


def test_profiles_give_keys_and_regions_and_variables_overrule_them(user):
    user.write(".aws/credentials", f"[default]\n{KEYS.format('HOME')}[work]\n{KEYS.format('WORK')}")
    user.write(".aws/config", "[profile work]\nregion = eu-west-3\ns3 =\n  max_queue_size = 9\n")
    assert user.key_and_region() == ("HOME", "us-east-1")
    assert user.key_and_region(AWS_PROFILE="work") == ("WORK", "eu-west-3")
    given = {"AWS_ACCESS_KEY_ID": "GIVEN", "AWS_SECRET_ACCESS_KEY": "a", "AWS_REGION": "ap-east-1"}
    assert user.key_and_region(AWS_PROFILE="work", **given) == ("GIVEN", "ap-east-1")
    other = user.write("other", f"[default]\n{KEYS.format('OTHER')}")
    assert user.key_and_region(AWS_SHARED_CREDENTIALS_FILE=other)[0] == "OTHER"
    assert "no such profile" in user.run(AWS_PROFILE="wrok", status=1)
    user.write(".aws/config", "[unclosed")
    assert "cannot read the files in ~/.aws" in user.run(status=1)
    assert user.key_and_region(**given)[0] == "GIVEN"
    assert user.run(AWS_SKIP_SIGNATURE="true") is None
    assert not user.issued


@pytest.mark.parametrize(
    "lines",
    [
        "endpoint_url = {}",
        f"endpoint_url = {NOWHERE}\nservices = own\n[services own]\ns3 =\n  endpoint_url = {{}}",
    ],
)
def test_a_profile_gives_the_endpoint(user, lines):
    url = user.env.pop("AWS_ENDPOINT_URL")
    user.write(".aws/config", f"[default]\n{KEYS.format('HOME')}{lines.format(url)}\n")
    assert user.key_and_region()[0] == "HOME"


def test_a_program_gives_credentials_or_says_why_not(user):
    keys = {"Version": 1, "AccessKeyId": "PROGRAM", "SecretAccessKey": "secret"}
    user.write(
        ".aws/config", f'[default]\ncredential_process = cat "{user.write("my keys", keys)}"\n'
    )
    assert user.key_and_region()[0] == "PROGRAM"
    (user.home / "my keys").unlink()
    assert re.search('profile "default" gives no credentials.*my keys', user.run(status=1))


def test_credentials_are_renewed_under_an_open_file(user):
    user.store.objects["a.mp4"] = noise(1_000_000)
    user.write(".aws/config", f"[default]\ncredential_process = cat {user.home}/keys\n")
    past = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    keys = {"Version": 1, "SecretAccessKey": "secret"}
    user.write("keys", {**keys, "AccessKeyId": "OLD", "Expiration": past})
    user.write("new", {**keys, "AccessKeyId": "NEW", "Expiration": LATER})
    script = """
import os, urls
file = urls.open_url("s3://box/a.mp4")
os.replace(os.path.expanduser("~/new"), os.path.expanduser("~/keys"))
urls.read_at(file, 0, 10)
os.remove(os.path.expanduser("~/keys"))
urls.read_at(file, 900_000, 10)
"""
    subprocess.run(
        [sys.executable, "-c", script], env=user.env, cwd=os.path.dirname(__file__), check=True
    )
    used = [re.search(r"Credential=(\w+)", headers["Authorization"])[1] for headers, _ in user.read]
    assert used[0] == "OLD" and used[-2:] == ["NEW", "NEW"]


def test_a_role_is_assumed_once(user):
    role = "role_arn = arn:aws:iam::123456789012:role/Reader\nsource_profile = base\n"
    user.write(".aws/config", f"[default]\n{role}[profile base]\n{KEYS.format('BASE')}")
    user.answers[""] = sts_answer("AssumeRole")
    assert user.key_and_region()[0] == "ROLE" * 4
    assert user.read[0][0]["x-amz-security-token"] == "session"
    [(_, headers, _)] = user.issued
    assert "Credential=BASE/" in headers["Authorization"]
    user.answers[""] = (
        403,
        b"<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>",
    )
    assert "gives no credentials" in user.run(status=1)


def test_a_profile_may_hold_a_web_identity(user):
    role = "role_arn = arn:aws:iam::123456789012:role/Reader\n"
    user.write(
        ".aws/config", f"[default]\n{role}web_identity_token_file = {user.write('jwt', 'me')}\n"
    )
    user.answers[""] = sts_answer("AssumeRoleWithWebIdentity")
    assert user.key_and_region()[0] == "ROLE" * 4
    assert "WebIdentityToken=me" in user.issued[0][2]


def test_sso_uses_and_refreshes_the_cached_login(user):
    user.write(".aws/config", SSO)
    user.env["AWS_PROFILE"] = "work"
    assert "aws sso login" in user.run(status=1)
    user.log_in()
    assert user.key_and_region()[0] == "SSO"
    client = {"clientId": "a", "clientSecret": "b", "registrationExpiresAt": LATER}
    user.log_in(expiresAt="2000-01-01T00:00:00Z", refreshToken="again", **client)
    user.answers["token"] = {"accessToken": "second", "expiresIn": 3600}
    assert user.key_and_region()[0] == "SSO"
    assert [headers["x-amz-sso_bearer_token"] for _, headers, _ in user.issued] == [
        "first",
        None,
        "second",
    ]


@pytest.mark.parametrize("name", ["AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"])
def test_the_metadata_service_is_asked_unless_it_is_disabled(user, name):
    user.env[name] = user.store.url
    if name != "AWS_METADATA_ENDPOINT":
        del user.env["AWS_METADATA_ENDPOINT"]
    roles = "latest/meta-data/iam/security-credentials/"
    keys = {"AccessKeyId": "MACHINE", "SecretAccessKey": "a", "Token": "b", "Expiration": LATER}
    user.answers = {"latest/api/token": "token", roles: "role", f"{roles}role": keys}
    assert "no credentials were found" in user.run(status=1, AWS_EC2_METADATA_DISABLED="True")
    assert not user.issued
    user.env["AWS_EC2_METADATA_DISABLED"] = "false"
    assert user.key_and_region()[0] == "MACHINE"
    role = "role_arn = arn:aws:iam::123456789012:role/Reader\n"
    user.write(".aws/config", f"[default]\n{role}credential_source = Ec2InstanceMetadata\n")
    assert user.key_and_region()[0] == "MACHINE"
    user.answers["latest/api/token"] = (503,)
    said = user.run(status=1)
    assert "503" in said and "no credentials were found" not in said


def test_googles_external_and_impersonated_accounts(user):
    url = user.env["GOOGLE_BASE_URL"] = user.store.url
    route = "v1/projects/-/serviceAccounts/a@b.test:generateAccessToken"
    user.answers["sts"] = {"access_token": "federated", "expires_in": 3600}
    user.answers["token"] = {"access_token": "own", "expires_in": 3600}
    user.answers[route] = {"accessToken": "borrowed", "expireTime": LATER}
    external = {"type": "external_account", "audience": "pool", "token_url": f"{url}/sts"}
    external |= {
        "subject_token_type": "jwt",
        "credential_source": {"file": user.write("jwt", "me")},
    }
    path = user.write("external.json", external)
    assert user.run("gs://box/a.npy", GOOGLE_APPLICATION_CREDENTIALS=path) == "Bearer federated"
    assert re.search(r"subject_token\W+me", user.issued[0][2])

    source = {"client_id": "a", "client_secret": "b", "refresh_token": "c"}
    account = {"type": "impersonated_service_account", "source_credentials": source}
    account["service_account_impersonation_url"] = f"{url}/{route}"
    user.write(".config/gcloud/application_default_credentials.json", account)
    assert user.run("gs://box/a.npy") == "Bearer borrowed"
    assert user.issued[-1][1]["Authorization"] == "Bearer own"


@pytest.mark.parametrize("scheme", ["", "http://"])
def test_googles_emulator_needs_no_credentials(user, scheme):
    host = scheme + user.store.url.removeprefix("http://")
    assert user.run("gs://box/a.npy", STORAGE_EMULATOR_HOST=host) is None


def test_azures_own_names_for_its_variables(user):
    url, key = user.store.url, base64.b64encode(b"a key").decode()
    named = {
        "AZURE_STORAGE_ACCOUNT": "acme",
        "AZURE_STORAGE_KEY": key,
        "AZURE_STORAGE_ENDPOINT": url,
    }
    string = f"DefaultEndpointsProtocol=http;AccountName=acme;AccountKey={key};BlobEndpoint={url};"
    for variables in (named, {"AZURE_STORAGE_CONNECTION_STRING": string}):
        for top in ("az://box", "abfs://box", "abfss://box@acme.dfs.core.windows.net"):
            assert user.run(f"{top}/a.npy", **variables).startswith("SharedKey acme:")
        said = user.run("abfs://box@other.dfs.core.windows.net/a.npy", status=1, **variables)
        assert "names the account other" in said and key not in said
    del named["AZURE_STORAGE_ACCOUNT"]
    assert user.run("abfs://box@own.dfs.core.windows.net/a.npy", **named).startswith(
        "SharedKey own:"
    )
    string = f"BlobEndpoint={url};SharedAccessSignature=sv=1&sig=abc"
    user.run("az://box/a.npy", AZURE_STORAGE_CONNECTION_STRING=string)
    assert user.read[0][1] == {"sv": "1", "sig": "abc"}


def test_azure_does_not_read_one_account_for_another(user):
    # The variable's endpoint wins over the string's, which here only names the account.
    string = "BlobEndpoint=https://acme.blob.test;SharedAccessSignature=sv=1&sig=abc"
    user.env["AZURE_STORAGE_CONNECTION_STRING"] = string
    user.env["AZURE_STORAGE_ENDPOINT"] = user.store.url
    said = user.run("abfs://box@other.dfs.core.windows.net/a.npy", status=1)
    assert "names the account other" in said and not user.read
    user.run("abfs://box@acme.dfs.core.windows.net/a.npy", AZURE_STORAGE_ACCOUNT="acme")
    assert user.read[0][1] == {"sv": "1", "sig": "abc"}
