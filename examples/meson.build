# The plain C programs. Those that people keep are installed, as twill-NAME.
installed_tools = ['ber', 'fabriccheck', 'fabricsim', 'linecode', 'loopback', 'pcapcheck', 'roce']

cc = meson.get_compiler('c')
examples_dir = meson.current_source_dir()
list = ['sh', '-c', 'cd "$0" && ls -d $1 2>/dev/null; true', examples_dir]

# What a program needs to use common/. A folder with a meson.build of its own can use it too.
program_base = declare_dependency(compile_args: '-D_GNU_SOURCE', include_directories: '.',
  dependencies: [twill_dep, dependency('threads'), cc.find_library('m', required: false)])
program_dep = declare_dependency(dependencies: program_base, link_with: static_library('common',
  run_command(list, 'common/*.c', check: true).stdout().split(), dependencies: program_base, pic: true))

foreach name : installed_tools + 'controller'
  executable('twill-' + name, run_command(list, name + '/*.c', check: true).stdout().split(),
    dependencies: program_dep, install: name in installed_tools)
endforeach
foreach source : run_command(list, 'lessons/*.c', check: true).stdout().split()
  executable('lesson-' + import('fs').stem(source), source, dependencies: program_dep)
endforeach
foreach file : run_command(list, '*/meson.build', check: true).stdout().split()
  subdir(file.split('/')[0])
endforeach
