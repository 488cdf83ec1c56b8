-module(shop).
-export([name/0]).

name() -> "shop".
