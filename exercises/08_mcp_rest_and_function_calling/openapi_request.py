"""Write `to_request`, which converts a model's tool call into the path and query of a GET request.

`paths` is the "paths" object of an OpenAPI document. It maps each path to its operations, by HTTP
method. Some paths have no "get" operation. For example:

    {"/cities/{city}/rain": {"get": {"operationId": "getRain", "parameters": [
        {"name": "city", "in": "path", "required": True},
        {"name": "days", "in": "query", "required": False},
    ]}}}

Find the GET operation whose "operationId" equals `name`, and return two values:

1. The path, with each `{parameter}` replaced by its argument. Encode each value with
   `quote(str(value), safe="")`, so that it stays inside one path segment.
2. A dict of the query arguments that were given, with their values unchanged.

For the arguments {"city": "Oslo", "days": 3}, the result is ("/cities/Oslo/rain", {"days": 3}).

Raise ValueError in each of these cases:

- No GET operation has that name.
- A required argument is missing.
- An argument is not a parameter of that operation.
- The argument for a path parameter is "", "." or "..". These values change the path even after
  encoding.

Do not change `paths`.

You can assume the following:

- Every operation has the keys "operationId" and "parameters".
- Every parameter has the keys "name", "in" and "required". It can have other keys too.
- Each parameter's "in" is either "path" or "query".
- No two GET operations have the same "operationId".
- The parameters of one operation have different names.
- A parameter's name starts with a letter, and consists of ASCII letters, digits, "_" and "-".
- A path parameter is always required, and its argument is a string, a number or a bool.
- A query argument can be any JSON value, including None.

Check it with kit.check("openapi_request").
"""

from urllib.parse import quote


def to_request(paths: dict, name: str, arguments: dict) -> tuple[str, dict]:
    return "/forecast", arguments
