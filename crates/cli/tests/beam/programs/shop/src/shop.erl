-module(shop).
-export([name/0]).

-spec name() -> string().
name() -> "shop".
