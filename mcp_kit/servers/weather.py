"""Sample forecasts for lessons 07 and 08, as an MCP `server` and as a REST `api`."""

from typing import Annotated, Any, Literal, get_args

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

server: MCPServer[None] = MCPServer("weather", version="1.0.0", log_level="WARNING")

Day = Literal["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
DAYS = get_args(Day)
# For each of DAYS: the maximum temperature in degrees Celsius and the rainfall in millimeters.
FORECASTS_BY_CITY = {
    "Oslo": [(9, 2), (7, 11), (8, 4), (12, 0), (10, 1)],
    "Lisbon": [(21, 0), (22, 0), (19, 6), (18, 9), (20, 0)],
    "Nairobi": [(25, 3), (26, 0), (24, 14), (23, 8), (25, 0)],
}


class Forecast(BaseModel):
    city: str
    day: Day
    high_c: int
    rain_mm: int
    source: str = "made-up data"


@server.tool()
def forecast(city: Annotated[str, Field(description="A city's name")], day: Day) -> Forecast:
    """Give a made-up forecast for a city, on a day of next week."""
    city_name = city.strip().title()
    if city_name not in FORECASTS_BY_CITY:
        raise ToolError(f"No forecast for {city}. Try {', '.join(FORECASTS_BY_CITY)}.")
    high_c, rain_mm = FORECASTS_BY_CITY[city_name][DAYS.index(day)]
    return Forecast(city=city_name, day=day, high_c=high_c, rain_mm=rain_mm)


async def _get_forecast(request: Request) -> JSONResponse:
    city = request.query_params.get("city", "")
    day: Any = request.query_params.get("day")
    if day not in DAYS:
        return JSONResponse({"detail": f"day must be one of {', '.join(DAYS)}."}, 400)
    try:
        return JSONResponse(forecast(city, day).model_dump())
    except ToolError as error:
        return JSONResponse({"detail": str(error)}, 404)


async def _list_cities(request: Request) -> JSONResponse:
    return JSONResponse(list(FORECASTS_BY_CITY))


async def _delete_city(request: Request) -> JSONResponse:
    """Always respond with 403. This operation is an example of one not to expose to a model."""
    return JSONResponse({"detail": "Only an administrator may remove a city."}, 403)


async def _get_openapi_document(request: Request) -> JSONResponse:
    return JSONResponse(OPENAPI_DOCUMENT)


def _build_operation(
    operation_id: str, summary: str, status_code: int, **parameter_schemas: dict[str, Any]
) -> dict[str, Any]:
    """Build an OpenAPI operation whose query parameters are all required."""
    return {
        "operationId": operation_id,
        "summary": summary,
        "parameters": [
            {"name": name, "in": "query", "required": True, "schema": schema}
            for name, schema in parameter_schemas.items()
        ],
        "responses": {str(status_code): {"description": "JSON"}},
    }


CITY_SCHEMA = {"type": "string"}
DAY_SCHEMA = {"type": "string", "enum": DAYS}
OPENAPI_DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "Made-up weather", "version": "1.0.0"},
    "paths": {
        "/forecast": {
            "get": _build_operation(
                "getForecast", "Get a forecast", 200, city=CITY_SCHEMA, day=DAY_SCHEMA
            )
        },
        "/cities": {
            "get": _build_operation("listCities", "List cities", 200),
            "delete": _build_operation(
                "deleteCity", "Remove a city and its records", 403, city=CITY_SCHEMA
            ),
        },
    },
}
api = Starlette(
    routes=[
        Route("/forecast", _get_forecast),
        Route("/cities", _list_cities),
        Route("/cities", _delete_city, methods=["DELETE"]),
        Route("/openapi.json", _get_openapi_document),
    ]
)


if __name__ == "__main__":
    from mcp_kit.servers.command_line import run_command_line

    run_command_line(server)
