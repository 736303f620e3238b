# Works at the bottom of 150 different frames, for as many seconds as each line of input says. It
# answers with its rounds of work a second, and the share of the time in which it was held up.
DEPTH = 150
PAUSE_SECONDS = 4e-6 # several times one round

def now
  Process.clock_gettime(Process::CLOCK_MONOTONIC)
end

def work(seconds)
  start = last = now
  rounds = paused = 0
  while last - start < seconds
    step = 0
    step += 1 while step < 30
    time = now
    paused += time - last if time - last > PAUSE_SECONDS
    last = time
    rounds += 1
  end
  puts "#{rounds / (last - start)} #{paused / (last - start)}"
end

def serve
  raise "the stack is #{caller(0).size + 1} deep" unless caller(0).size + 1 == DEPTH
  puts "ready"
  while (line = $stdin.gets)
    work(Float(line))
  end
end

# Every tenth method goes through a C method and a block, which makes three frames.
LEVELS = 123
LEVELS.times do |level|
  call = level + 1 == LEVELS ? "serve" : "level_#{level + 1}"
  eval "def level_#{level}; #{level % 10 == 9 ? "[1].each { #{call} }" : call}; end"
end

$stdout.sync = true
level_0
