"""Raw requests, whose every response is checked against docs/openapi.yaml."""

import json
import re

import httpx
import jsonschema
import yaml

from support.node import TOP

DESCRIPTION_TEXT = (TOP / "docs/openapi.yaml").read_text()
_DESCRIPTION = yaml.safe_load(DESCRIPTION_TEXT)


def _expand(value):
    """Follows references, merges each allOf, and forbids the fields that are not described."""
    if isinstance(value, list):
        return [_expand(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$ref" in value:
        _, section, kind, name = value["$ref"].split("/")
        return _expand(_DESCRIPTION[section][kind][name])
    value = {name: _expand(item) for name, item in value.items()}
    for part in value.pop("allOf", ()):
        value["type"] = "object"
        value["properties"] = value.get("properties", {}) | part["properties"]
        value["required"] = value.get("required", []) + part.get("required", [])
    if "properties" in value:
        value.setdefault("additionalProperties", False)
    return value


# By method and path.
OPERATIONS = {
    (method.upper(), path): operation
    for path, item in _expand(_DESCRIPTION["paths"]).items()
    for method, operation in item.items()
    if method != "parameters"
}
_ERROR = _expand(_DESCRIPTION["components"]["responses"]["Error"])


class Api(httpx.Client):
    def __init__(self, node):
        super().__init__(
            base_url=node.url,
            headers={"Authorization": f"Bearer {node.token}"},
            timeout=None,
            trust_env=False,
            event_hooks={"response": [self._check]},
        )
        self.succeeded = set()

    def _check(self, response):
        described = _ERROR
        if response.status_code < 400:
            (route,) = (
                (method, path)
                for method, path in OPERATIONS
                if method == response.request.method
                and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", path), response.request.url.path)
            )
            described = OPERATIONS[route]["responses"][str(response.status_code)]
            self.succeeded.add(route)
        if "content" not in described:
            return
        kind = response.headers["Content-Type"].split(";")[0]
        validator = jsonschema.Draft4Validator(described["content"][kind]["schema"])
        if kind == "application/json":
            validator.validate(json.loads(response.read()))
        elif kind == "application/x-ndjson":
            for line in response.read().splitlines():
                validator.validate(json.loads(line))


def assert_refused(response, status, cause):
    """`cause` is a pattern."""
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert re.search(cause, error["message"]), error
    assert "\n" not in error["message"]
    assert len(error["message"]) < 1000
    assert error["retryable"] == (status == 503)
