# The quick tier. Suites are found by name, so that none can be left out of a list.
cc = meson.get_compiler('c')
tests_dir = meson.current_source_dir()
in_tests = ['sh', '-c', 'cd "$0" && eval "$1"', tests_dir]

script_env = {'TWILL_BUILD_DIR': meson.current_build_dir() / 'scripts', 'TWILL_NO_INSTALL': '1'}
foreach script : run_command(in_tests, 'grep -lx "# Tier: quick" */*.sh', check: true).stdout().split()
  test(script.substring(0, -3), files('support/if_installed'), args: files(script), env: script_env, timeout: 900,
    suite: 'scripts')
endforeach

criterion = dependency('criterion', required: false)
if not criterion.found()
  summary('the Criterion suites', 'Criterion was not found', section: 'Left out')
  subdir_done()
endif
fec = cc.find_library('fec', required: false)
suite_deps = [twill_dep, criterion, fec, dependency('threads'), cc.find_library('m')]
suite_args = ['-D_GNU_SOURCE', '-DTESTS_DIR="@0@"'.format(tests_dir)]

left_out = []
foreach header : ['fec.h', 'infiniband/verbs.h']
  if not cc.has_header(header)
    # A suite includes it itself, or through a header of its folder.
    search = '{ echo "<@0@"; grep -lF "<@0@" */*.h | sed "s,.*/,,"; } | grep -lFf - */*_test.c; true'.format(
      header.split('/')[0])
    users = run_command(in_tests, search, check: true).stdout().split()
    summary('the suites that need ' + header, users, section: 'Left out')
    left_out += users
  endif
endforeach

foreach source : run_command(in_tests, 'ls */*_test.c', check: true).stdout().split()
  if source not in left_out
    name = source.replace('_test.c', '')
    suite = executable(name.underscorify(), source, dependencies: suite_deps, c_args: suite_args,
      build_by_default: false)
    test(name, suite, args: ['--jobs=1', '--color=never'], timeout: 600, suite: 'criterion')
  endif
endforeach
