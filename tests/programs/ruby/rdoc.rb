# Runs RDoc with the arguments, and writes the share of its time in two phases to phases.json.
require "json"
require "rdoc/rdoc"

$seconds = {}
RDoc::RDoc.prepend(Module.new do
  %i[document parse_files generate].each do |phase|
    define_method(phase) do |*arguments|
      start = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      super(*arguments).tap { $seconds[phase] = Process.clock_gettime(Process::CLOCK_MONOTONIC) - start }
    end
  end
end)

RDoc::RDoc.new.document(ARGV)
File.write("phases.json", JSON.generate($seconds.transform_values { |part| part / $seconds[:document] }))
