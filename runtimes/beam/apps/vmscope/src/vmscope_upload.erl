%% @private Loads this application's modules and library into a node that has nothing installed.
%% They stay loaded, idle, and serve the next recording.
-module(vmscope_upload).

-export([into/2]).

-define(PATIENCE_MS, 20000).

-spec into(node(), vmscope_code:loader()) -> ok | vmscope_reach:failure().
into(Node, #{root := Root, origins := OriginsOf, not_loaded := NotLoaded} = Loader) ->
    try
        Call = fun(Module, Function, Arguments) -> call(Node, Module, Function, Arguments) end,
        {Origins, About} = OriginsOf(Call),
        check_platform(Node),
        _ = [
            throw(NotLoaded(About, Module, Reason))
         || Module <- vmscope_code:agent_modules(Loader),
            {error, Reason} <- [module(Node, Module, Origins)]
        ],
        library(Node, Root)
    catch
        throw:{error, _, _} = Failure -> Failure;
        error:{erpc, timeout} -> {error, "it does not answer", "try again when it is less busy"};
        error:{erpc, noconnection} -> {error, "the connection was lost", "check that it still runs"}
    end.

check_platform(Node) ->
    Architecture = call(Node, erlang, system_info, [system_architecture]),
    case platform(Architecture) =:= platform(erlang:system_info(system_architecture)) of
        true -> ok;
        false -> throw({error, ["it runs on ", Architecture], "run vmscope on a machine of that kind"})
    end.

%% The vendor and the system's version make no difference to a library.
platform(Architecture) ->
    [Processor | Rest] = string:split(Architecture, "-", all),
    {Processor, [Word || Word <- ["linux", "musl"], lists:member(Word, Rest)]}.

%% A node that has the `vmscope' application may run this version from an older set.
module(Node, Module, [Best | _] = Origins) ->
    case call(Node, erlang, module_loaded, [Module]) of
        false ->
            load(Node, Module, Best);
        true ->
            Md5 = call(Node, Module, module_info, [md5]),
            IsIt = fun(Origin) -> md5(Node, code(Node, Module, Origin)) =:= Md5 end,
            case lists:any(IsIt, Origins) of
                true -> ok;
                false -> replace(Node, Module, Best)
            end
    end.

code(_Node, Module, {compiled, Folder}) ->
    file:read_file(filename:join([Folder, vmscope, ebin, [Module, ".beam"]]));
code(Node, Module, {source, Folder}) ->
    {ok, Forms} = epp:parse_file(filename:join([Folder, vmscope, src, [Module, ".erl"]]), [
        {source_name, lists:concat([Module, ".erl"])}
    ]),
    case call(Node, compile, noenv_forms, [Forms, [deterministic, return_errors]]) of
        {ok, Module, Code} -> {ok, Code};
        {error, Errors, _Warnings} -> {error, Errors}
    end.

%% The node works it out, since this release may be too old to read the code.
md5(Node, {ok, Code}) -> call(Node, code, module_md5, [Code]);
md5(_Node, {error, _}) -> undefined.

%% No process is killed for it: whoever is in the other version keeps it.
replace(Node, Module, Origin) ->
    Purge = fun() -> call(Node, code, soft_purge, [Module]) end,
    case Purge() andalso call(Node, code, delete, [Module]) andalso Purge() of
        true -> load(Node, Module, Origin);
        false -> throw({error, "another version of vmscope is running in it", "stop that first"})
    end.

load(Node, Module, Origin) ->
    case code(Node, Module, Origin) of
        {ok, Code} -> call(Node, code, load_binary, [Module, lists:concat([Module, ".beam"]), Code]);
        {error, _} = Error -> Error
    end.

library(Node, Root) ->
    try call(Node, vmscope_nif, now_ns, []) of
        _AlreadyLoaded -> ok
    catch
        error:{exception, _, _} ->
            {ok, Bytes} = file:read_file(filename:join(Root, "vmscope/priv/vmscope_nif.so")),
            Folders = [call(Node, os, getenv, ["TMPDIR", "/tmp"]), "/dev/shm", "/var/tmp", "."],
            library(Node, Bytes, Folders, [])
    end.

library(_Node, _Bytes, [], Errors) ->
    {error, ["vmscope's library does not load: ", lists:last(Errors)],
        "it needs a folder that allows executables, such as its TMPDIR, and vmscope's C library, glibc or musl, in a version as new"};
library(Node, Bytes, [Folder | Others], Errors) ->
    case call(Node, vmscope_node, load_library, [Folder, Bytes]) of
        ok -> ok;
        {error, Text} -> library(Node, Bytes, Others, [Text | Errors])
    end.

call(Node, Module, Function, Arguments) ->
    erpc:call(Node, Module, Function, Arguments, ?PATIENCE_MS).
