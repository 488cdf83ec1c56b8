defmodule Shop.Cart do
  def total(prices), do: {prices |> Enum.map(&with_tax/1) |> Enum.sum()}
  defp with_tax(price), do: price * 2
end

IO.write(:eflambe.apply({Shop.Cart, :total, [[1, 2]]}, return: :flamegraph))

options = [mode: :exact, modules: ["Shop.*"], output: "shop.vmscope"]
{:ok, {12}, _} = :vmscope.profile(fn -> Shop.Cart.total([1, 2, 3]) end, options)
