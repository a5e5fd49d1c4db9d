int rt(void);
int main(void) { return rt(); }
