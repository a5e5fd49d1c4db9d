project('subject', 'c')
subject = executable('subject', 'subject.c')
if get_option('tests')
  foreach name : ['sound', 'wraps', 'overflows', 'fails', 'skips']
    test(name, subject, args: [name], suite: 'unit')
  endforeach
endif
