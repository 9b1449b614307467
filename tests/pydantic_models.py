"""Models that make Pydantic use most of what it can put in a schema, with an instance of each."""

import datetime
import enum
import ipaddress
import uuid
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import AnyUrl, BaseModel, ConfigDict, Field


class Colour(enum.StrEnum):
    RED = "red"
    GREEN = 'gr"ün'


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    weight: float = Field(gt=0, lt=99.5)


class Owner(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str = Field(min_length=1, max_length=12)
    code: str = Field(pattern=r"^[A-Z]{2}-\d{3}$")
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = Field(max_length=3)
    colour: Colour = Colour.RED
    nickname: str | None = None
    place: tuple[int, float, str]
    step: int = Field(multiple_of=15, ge=-60, le=600)


class Tree(BaseModel):
    value: int | str
    children: list["Tree"] = Field(default=[], max_length=2)


class Formats(BaseModel):
    day: datetime.date
    moment: datetime.datetime
    clock: datetime.time
    span: datetime.timedelta
    key: uuid.UUID
    four: ipaddress.IPv4Address
    six: ipaddress.IPv6Address


class Maps(BaseModel):
    counts: dict[str, int]
    by_colour: dict[Colour, bool]
    by_code: dict[Annotated[str, Field(pattern="^x[0-9]$")], list[int]]
    anything: Any
    level: Literal[1, 2, "top", None]


class Offer(BaseModel):
    """Pydantic asks more of these than their schemas say."""

    url: AnyUrl
    price: Decimal


INSTANCES = [
    Owner(
        name='É "q"\n😀',
        code="AB-123",
        pets=[Dog(kind="dog", weight=0.1 + 0.2), Cat(kind="cat", lives=9)],
        colour=Colour.GREEN,
        place=(-1, 1e-7, ""),
        step=-45,
    ),
    Tree(value="a", children=[Tree(value=1, children=[Tree(value="1")]), Tree(value=-2)]),
    Formats(
        day="2024-02-29",
        moment="2027-01-02T10:00:59.25+05:30",
        clock="23:59:00Z",
        span=datetime.timedelta(days=3, seconds=4000),
        key=uuid.UUID(int=2**100),
        four="10.0.255.1",
        six="2001:db8::1",
    ),
    Maps(
        counts={"": 0, "a b": 2**63},
        by_colour={Colour.GREEN: True},
        by_code={"x1": [1]},
        anything={"a": [None, {"b": 1.5}]},
        level=None,
    ),
    Offer(price="-12.50", url="https://example.com:8080/a/b%20c?q=1&r=/#top"),
]
