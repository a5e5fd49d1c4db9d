mod inner {
    #[test]
    fn overflows() {
        let bytes = vec![0u8; 4];
        unsafe { bytes.as_ptr().add(4).read_volatile() };
    }
}
