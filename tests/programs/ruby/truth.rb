# Calls getppid from many kinds of place, and prints Ruby's own backtrace of each as a line of JSON.
require "json"
require "tempfile"
require "zlib"

ROUNDS = Integer(ARGV.fetch(0, 1))
$seen = Hash.new(0)

def mark
  $seen[caller_locations(0).map { |place| [place.label, place.path, place.lineno] }] += 1; Process.ppid
end

module Greeting
  def greet
    [1].each { [2].map { mark } }
  end

  def self.direct
    mark
  end
end

class Shop
  include Greeting
  include Enumerable
  include Comparable

  def self.open
    new.greet
  end

  def each
    yield 1
  end

  def <=>(_other)
    mark
    0
  end

  def careful
    raise "no"
  rescue RuntimeError
    [1].each { mark }
    mark
  ensure
    mark
  end

  def doomed
    raise "no"
  ensure
    mark
  end

  def original
    mark
  end
  alias renamed original

  def größe
    mark
  end

  def method_missing(_name)
    "a" =~ /a/
    mark
  end

  def a_method_whose_name_is_too_long_to_be_embedded_in_the_smallest_kind_of_string_object
    mark
  end

  define_method(:defined) { mark }

  class Till
    mark
    class << self
      def ring
        eval("\n\nmark", binding, "(till)", 40)
      end
    end
  end
end

# Far enough into a method for every part of the line table's index to be used.
eval("def long\n#{"x = rand\nmark if x < 2\n" * 100}end", binding, "long.rb", 1)

def exercise(shop)
  Shop.open
  Greeting.direct
  Shop::Till.ring
  shop.careful
  (shop.doomed rescue nil)
  shop.renamed
  shop.größe
  shop.nothing
  shop.defined
  shop.a_method_whose_name_is_too_long_to_be_embedded_in_the_smallest_kind_of_string_object
  shop.each_with_index.map { mark }
  shop.clamp(shop, shop)
  2.times { 1.upto(1) { shop.tap { mark } } }
  shop.instance_eval { mark }
  -> { mark }.call
  Zlib::Deflate.deflate("abc") { mark }
  $anonymous.new.visit
  $single.visit
  long
end

$anonymous = Class.new { def visit; mark; end }
$single = Object.new
def $single.visit; mark; end

shop = Shop.new
ROUNDS.times { exercise(shop) }
Thread.new { exercise(shop) }.join
Fiber.new { exercise(shop) }.resume
Enumerator.new { |out| out << mark }.next
Tempfile.create(["required", ".rb"]) do |file|
  file.write("\nmark\n")
  file.flush
  require file.path
end
GC.compact if GC.respond_to?(:compact)
exercise(shop)
$seen.each { |stack, count| puts JSON.generate([stack.reverse, count]) }
