subject: subject.c
