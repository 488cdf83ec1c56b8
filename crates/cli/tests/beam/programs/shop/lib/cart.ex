defmodule Shop.Cart do
  def total(count) do
    total = Enum.reduce(1..count, 0, fn item, sum -> sum + price(item) end)
    IO.puts("total #{total}")
  end

  defp price(item), do: rem(:erlang.phash2(:binary.copy("item", 50_000)), 1) + item
end
