%% @private The files that the command line brings along, and what `start.script' says of them.
-module(vmscope_code).

-export([modules/2, agent_modules/1]).

-export_type([loader/0]).

-type origin() :: {compiled | source, Folder :: file:filename()}.
-type call() :: fun((module(), atom(), [term()]) -> term()).
%% Its funs throw a `vmscope_reach:failure()'.
-type loader() :: #{
    root := file:filename(),
    %% Of this VM's code.
    origin := origin(),
    load := fun(([module()]) -> ok),
    %% For the node on which the fun makes calls: best first, and a few words on its release.
    origins := fun((call()) -> {[origin(), ...], About :: unicode:chardata()}),
    not_loaded := fun((About :: unicode:chardata(), module(), term()) -> vmscope_reach:failure())
}.

-define(TOOLS, [
    ?MODULE, vmscope_install, vmscope_launch, vmscope_reach, vmscope_relay, vmscope_upload
]).

-spec modules(loader(), vmscope | eflambe) -> [module()].
modules(#{root := Root}, Application) ->
    File = filename:join([Root, Application, ebin, [Application, ".app"]]),
    {ok, [{application, Application, Keys}]} = file:consult(File),
    {modules, Modules} = lists:keyfind(modules, 1, Keys),
    Modules.

%% @doc Those that run in a profiled VM.
-spec agent_modules(loader()) -> [module()].
agent_modules(Loader) ->
    modules(Loader, vmscope) -- ?TOOLS.
