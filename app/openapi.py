"""The OpenAPI document, and what its page needs to be usable."""

from fastapi import FastAPI
from fastapi.openapi.models import Example

from app import examples
from app.keys.scopes import needed_scope
from kitecast.types import Json

DESCRIPTION = f"""Upload a time series, submit a job, and call `/predict` on the model that it finds.

The examples on this page work in this order:

1. Save [example.csv](/example.csv), which is generated data, and send it to `POST /datasets` as `{examples.NAME}`.
2. `POST /jobs`, then `GET /jobs/{{id}}` until the job has `succeeded`.
3. `POST /predict`.
"""


def prefilled(value: object) -> dict[str, Example]:
    """For a parameter's `openapi_examples`. Swagger UI ignores its plain `examples`."""
    return {"example": Example(value=value)}


def amend_document(app: FastAPI) -> None:
    generate = app.openapi

    def document() -> Json:
        found = generate()
        found["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        # Added here, since the libraries that it takes to generate would otherwise be loaded at every start.
        prediction = found["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]["schema"]
        prediction["examples"] = [examples.prediction()]
        for path, operations in found["paths"].items():
            for method, operation in operations.items():
                if scope := needed_scope(method.upper(), path):
                    operation["security"] = [{"key": [scope]}]
                if form := operation.get("requestBody", {}).get("content", {}).get("multipart/form-data"):
                    name = form["schema"].get("$ref", "").rpartition("/")[2]
                    _tidy(found["components"]["schemas"].get(name, form["schema"]))
        return found

    app.openapi = document  # type: ignore[method-assign]


def _tidy(form: Json) -> None:
    """Swagger UI fills each field of a form with a made-up value, and sends it. Leave the optional ones blank."""
    fields, required = form["properties"], form.get("required", [])
    for name, field in fields.items():
        if name not in required and name != "file":
            is_list = any(option.get("type") == "array" for option in field.get("anyOf", [field]))
            field["examples"] = [[] if is_list else ""]
    if options := fields.get("file", {}).pop("anyOf", None):  # A form can leave a file out, but cannot send null.
        fields["file"] |= options[0]
    form["properties"] = {name: fields[name] for name in ["file", *required, *fields] if name in fields}
